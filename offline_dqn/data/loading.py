"""From a catalogue name, a path, a Minari dataset or arrays to a dataset file."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import h5py
from filelock import FileLock

from offline_dqn.data.dataset import Dataset
from offline_dqn.errors import UserError, blaming, nearest
from offline_dqn.files import cache_folder, file_sha256, json_sha256, replacing, user_path
from offline_dqn.formats import flat, native
from offline_dqn.formats.cache_keys import arrays_sha256, key_of, key_of_files
from offline_dqn.formats.detect import find, find_in_folder
from offline_dqn.formats.hints import ImportHints
from offline_dqn.formats.importing import import_source, restated_header
from offline_dqn.formats.minari import datasets_root
from offline_dqn.storage import cards
from offline_dqn.storage.action_log import is_action_log, read_action_log
from offline_dqn.storage.dataset_file import DatasetFile
from offline_dqn.storage.rebuilding import rebuild
from offline_dqn.storage.staging import staging_folder


def load_dataset(
    source: Any,
    game: str | None = None,
    protocol: str | dict[str, Any] | None = None,
    rewards: str | None = None,
    env: str | None = None,
) -> Dataset:
    """Open a name, a path, a `MinariDataset`, or a dictionary of arrays with a row a step.

    Anything but a dataset file is converted once, into the cache folder. `game` or `env`,
    `protocol` and `rewards` supply what a log does not say.
    """
    hints = ImportHints.check({"game": game, "protocol": protocol, "rewards": rewards, "env": env})
    if isinstance(source, Mapping):
        dataset = _from_arrays(source, hints)
    elif hasattr(source, "episode_indices"):
        folder, episodes = user_path(source.storage.data_path), source.episode_indices
        folder = folder.parent if folder.name == "data" else folder
        is_whole = list(episodes) == list(range(source.storage.total_episodes))
        dataset = _from_foreign(folder, hints, None if is_whole else list(map(int, episodes)))
    elif isinstance(source, str | os.PathLike | DatasetFile):
        path = source.path if isinstance(source, DatasetFile) else locate(source)
        if is_native(path):
            return _restated(Dataset(path), hints)
        if is_action_log(path):
            return _from_action_log(path, hints)
        dataset = _from_foreign(path, hints)
    else:
        raise UserError(
            "a dataset is a name, a path, a MinariDataset or a dictionary of arrays, "
            f"not a {type(source).__name__}"
        )
    say_notes(dataset)
    return dataset


def say_notes(dataset: DatasetFile) -> None:
    """What its import dropped, ignored or assumed."""
    for note in dataset.header.provenance.get("notes", []):
        print(f"{dataset.name}: {note}", file=sys.stderr)


def locate(source: Any) -> Path:
    path = user_path(source)
    local = [each for each in (path, datasets_root() / source) if each.exists() and str(source)]
    if card := cards.find_card(source):
        # A folder of runs may well share the name, and is no rival.
        for rival in (each for each in local if each.is_file() or find_in_folder(each)):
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
    """Rebuild an action log, or import a foreign log."""
    if is_action_log(path):
        _refuse_changes(path, hints)
        rebuild(path, out)
    else:
        _import(path, hints, None, out)


def _import(path: Path, hints: ImportHints, episodes: Sequence[int] | None, out: Path) -> None:
    with ExitStack() as files:
        with blaming(path):
            source = find(path, episodes).read(files)
        import_source(source, path, out, hints)


def _from_foreign(path: Path, hints: ImportHints, episodes: Sequence[int] | None = None) -> Dataset:
    with blaming(path):
        key = key_of_files(find(path, episodes).files, hints, episodes)
    return _cached(key, _name_of(path), partial(_import, path, hints, episodes))


def _name_of(path: Path) -> str:
    """Its own name and, where that alone says nothing, its folders': `Pong-1` for `Pong/1`."""
    *folders, last = Path(os.path.normpath(path)).parts
    names = [last if path.is_dir() else Path(last).stem]
    while len(folders) > 1 and (names[0].isdecimal() or names[0] == "replay_logs"):
        names.insert(0, folders.pop())
    return "-".join(name for name in names if name != "replay_logs") or "dataset"


def _from_arrays(values: Mapping[Any, Any], hints: ImportHints) -> Dataset:
    origin = Path("the dictionary of arrays")
    with blaming(origin):
        arrays = flat.in_memory(values)
        digest = arrays_sha256(arrays)

    def build(out: Path) -> None:
        with blaming(origin):
            source = flat.read_arrays("flat", arrays, arrays.__getitem__)
        import_source(source, origin, out, hints)

    return _cached(key_of(digest, hints), f"arrays-{digest[:8]}", build)


def _from_action_log(path: Path, hints: ImportHints) -> Dataset:
    _refuse_changes(path, hints)
    card = cards.find_card(path.stem) if path.parent == cards.CATALOGUE else None
    key = card["content_hash"] if card else file_sha256(path)
    return _cached(key, path.stem, partial(rebuild, path))


def _refuse_changes(action_log: Path, hints: ImportHints) -> None:
    if any(value is not None for value in hints.hints.values()):
        restated_header(native.outline(read_action_log(action_log).header), action_log, hints)


def _restated(dataset: Dataset, hints: ImportHints) -> Dataset:
    """The dataset or, where the hints change what an import says of itself, a copy that does."""
    outline = native.outline(dataset.header)
    if not outline.older_roms and all(value is None for value in hints.hints.values()):
        return dataset
    if restated_header(outline, dataset.path, hints) == dataset.header:
        return dataset
    copy = _cached(
        key_of([dataset.content_hash, dataset.header.model_dump()], hints),
        dataset.name,
        lambda out: import_source(native.read(dataset), dataset.path, out, hints),
    )
    say_notes(copy)
    return copy


def _cached(key: str, name: str, build: Callable[[Path], None]) -> Dataset:
    path = cache_folder("datasets") / key[:24] / f"{name}.h5"
    seal = path.with_name(f".{path.name}.seal")
    path.parent.mkdir(exist_ok=True)
    with FileLock(path.parent / ".lock"):
        if path.exists():
            with suppress(UserError):
                dataset = Dataset(path)
                found = _seal_of(dataset)
                if not seal.exists() or seal.read_bytes() == found:
                    return dataset
            print(f"{path} is damaged, so it is made again", file=sys.stderr)
        seal.unlink(missing_ok=True)
        build(path)
        dataset = Dataset(path)
        with replacing(seal) as scratch:
            scratch.write_bytes(_seal_of(dataset))
        return dataset


def _seal_of(dataset: DatasetFile) -> bytes:
    """Raises for damaged content. The header is added, since the content hash leaves some out."""
    return json_sha256([dataset.content_hash, dataset.header.model_dump()]).encode()
