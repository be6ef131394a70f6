"""`python -m offline_dqn.convert`: import a log, rebuild an action log, or export a dataset."""

import shutil
from typing import Literal

from offline_dqn.cli.app import run_command
from offline_dqn.errors import UserError
from offline_dqn.files import refuse_overwrite, replacing, sole_writer
from offline_dqn.formats.hints import ImportHints
from offline_dqn.settings import (
    UserPath,
)


class ConvertSettings(ImportHints):
    source: str
    out: UserPath
    to: Literal["hdf5", "minari", "actions"]
    overwrite: bool


def _convert(settings: ConvertSettings) -> None:
    from offline_dqn.data.loading import convert_to_native, is_native, load_dataset, locate
    from offline_dqn.storage.action_log import write_action_log
    from offline_dqn.storage.dataset_file import DatasetFile
    from offline_dqn.storage.verification import verify

    source, out = locate(settings.source), settings.out
    if out.resolve() == source.resolve():
        raise UserError(f"out is the source itself, {source}; choose another")
    with sole_writer(out):
        if settings.to == "minari":
            from offline_dqn.formats.minari_export import export_minari

            if out.exists():
                raise UserError(f"{out} already exists; change out, or remove it first")
            dataset_id = export_minari(load_dataset(source, **settings.hints), out)
            root = out.parents[dataset_id.count("/")]
            print(f"wrote {out}; with MINARI_DATASETS_PATH={root}, its Minari id is {dataset_id}")
            return
        refuse_overwrite(out, settings.overwrite)
        if settings.to == "actions":
            write_action_log(load_dataset(source, **settings.hints), out)
            print(f"wrote {out}: {out.stat().st_size:,} bytes")
            return
        if is_native(source):
            verify(DatasetFile(source), with_emulator=False)
            with replacing(out) as scratch:
                shutil.copyfile(source, scratch)
        else:
            convert_to_native(source, out, settings)
    print(f"wrote {DatasetFile(out)}")


if __name__ == "__main__":
    run_command("convert", ConvertSettings, _convert)
