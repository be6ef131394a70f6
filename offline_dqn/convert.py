"""`python -m offline_dqn.convert`: import a log, rebuild an action log, or export a dataset."""

import shutil
from pathlib import Path
from typing import Literal

from pydantic import PositiveInt

from offline_dqn.cli.app import run_command
from offline_dqn.errors import UserError, blaming
from offline_dqn.files import refuse_overwrite, replacing, sole_writer
from offline_dqn.formats.hints import ImportHints
from offline_dqn.settings import UserPath


class ConvertSettings(ImportHints):
    source: str
    out: UserPath
    to: Literal["hdf5", "minari", "actions"]
    steps: PositiveInt | None
    overwrite: bool


def convert(settings: ConvertSettings) -> None:
    from offline_dqn.data import loading
    from offline_dqn.storage.action_log import write_action_log
    from offline_dqn.storage.dataset_file import DatasetFile

    if settings.steps is not None and settings.to != "actions":
        raise UserError("steps applies only with to=actions; leave it out")
    source, out = loading.locate(settings.source), settings.out
    _refuse_to_replace_source(source, out)
    with sole_writer(out):
        if settings.to == "minari":
            from offline_dqn.formats.minari_export import export_minari, refuse_to_replace

            refuse_to_replace(out, settings.overwrite)
            dataset_id = export_minari(loading.load_dataset(source, **settings.hints), out)
            root = out.parents[dataset_id.count("/")]
            print(f"wrote {out}; with MINARI_DATASETS_PATH={root}, its Minari id is {dataset_id}")
            return
        refuse_overwrite(out, settings.overwrite)
        if settings.to == "actions":
            write_action_log(loading.load_dataset(source, **settings.hints), out, settings.steps)
            print(f"wrote {out}: {out.stat().st_size:,} bytes")
            return
        if loading.is_native(source):
            dataset = loading.load_dataset(source, **settings.hints)
            dataset.content_hash  # noqa: B018  (refuses a damaged file)
            with replacing(out) as scratch:
                shutil.copyfile(dataset.path, scratch)
        else:
            loading.convert_to_native(source, out, settings)
            loading.say_notes(DatasetFile(out))
    written = DatasetFile(out)
    print(f"wrote {written}")
    if written.header.cannot_score:
        print(f"it trains, but is not scored: {written.header.cannot_score}")


def _refuse_to_replace_source(source: Path, out: Path) -> None:
    from offline_dqn.formats.detect import find

    with blaming(source):
        files = [source, *find(source).files]
    if any(file.resolve().is_relative_to(out.resolve()) for file in files):
        raise UserError(f"out would replace the source itself, {source}; choose another")


if __name__ == "__main__":
    run_command("convert", ConvertSettings, convert)
