"""From a catalogue name, a path or a Minari id to a dataset file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
from filelock import FileLock

from offline_dqn.data.dataset import Dataset
from offline_dqn.envs.games import game_id
from offline_dqn.errors import UserError, blaming, nearest
from offline_dqn.files import cache_folder, json_sha256, user_path
from offline_dqn.formats.detect import folder_reader
from offline_dqn.formats.hints import ImportHints
from offline_dqn.formats.importing import import_dataset
from offline_dqn.formats.minari import datasets_root
from offline_dqn.storage import cards
from offline_dqn.storage.action_log import is_action_log, rebuild
from offline_dqn.storage.staging import PART_PROVENANCE, staging_folder


def load_dataset(
    source: Any,
    game: str | None = None,
    protocol: str | dict[str, Any] | None = None,
    rewards: str | None = None,
    env: str | None = None,
) -> Dataset:
    """Open a dataset. An action log or a foreign log is converted once, into the cache folder.

    `game`, `protocol` and `rewards` supply what a foreign log does not say.
    """
    hints = ImportHints.check({"game": game, "protocol": protocol, "rewards": rewards, "env": env})
    source = source.path if isinstance(source, Dataset) else source
    path = locate(source)
    if not is_native(path):
        files = sorted(path.rglob("*")) if path.is_dir() else [path]
        stamps = [
            (str(f), f.lstat().st_size, f.lstat().st_mtime_ns, f.lstat().st_ctime_ns) for f in files
        ]
        card = cards.find_card(path.stem) if path.parent == cards.CATALOGUE else None
        key = card["content_hash"] if card else json_sha256([stamps, hints.model_dump()])
        name = path.name if path.is_dir() else path.stem
        original, path = path, cache_folder("datasets") / key[:24] / f"{name}.h5"
        _build_once(path, lambda: convert_to_native(original, path, hints))
    dataset = Dataset(path)
    if dataset.header.provenance == PART_PROVENANCE:
        raise UserError(
            f"{source} is part of an unfinished dataset; repeat the command that made it"
        )
    if hints.game and game_id(hints.game) != dataset.header.protocol.name:
        raise UserError(
            f"{source} is {dataset.header.protocol.game}, not {hints.game}; leave game out"
        )
    return dataset


def locate(source: str | Path) -> Path:
    path = user_path(source)
    local = [each for each in (path, datasets_root() / source) if each.exists() and str(source)]
    if card := cards.find_card(source):
        # A folder of runs may well share the name, and is no rival.
        for rival in (each for each in local if each.is_file() or folder_reader(each)):
            raise UserError(
                f"{source} is both a catalogue name and your {rival}; give that path in full "
                f"for yours, or {cards.CATALOGUE / card['file']} for the catalogue's"
            )
        return cards.CATALOGUE / card["file"]
    if local:
        return local[0]
    if staging_folder(path).exists():
        raise UserError(f"{source} is not finished; repeat its collect command to complete it")
    names = [str(Path(source).with_name(each.name)) for each in path.parent.glob("*.h5")]
    if str(source) == Path(source).stem:  # whoever gave a path did not mean the catalogue
        names += [name.rpartition("-v")[0] for name in cards.all_cards()]
    advice = f"did you mean {nearest(source, names)!r}?" if names else "collect or convert it first"
    raise UserError(
        f"unknown dataset {str(source)!r}: no such catalogue name, file or local Minari id; "
        + advice
    )


def is_native(path: Path) -> bool:
    with blaming(path):
        if not (path.is_file() and h5py.is_hdf5(path)):
            return False
        with h5py.File(path) as file:
            return "format_version" in file.attrs


def convert_to_native(path: Path, out: Path, hints: ImportHints) -> None:
    if is_action_log(path):
        rebuild(path, out)
    else:
        import_dataset(path, out, hints)


def _build_once(path: Path, build: Callable[[], None]) -> None:
    path.parent.mkdir(exist_ok=True)
    with FileLock(path.parent / ".lock"):
        if not path.exists():
            build()
