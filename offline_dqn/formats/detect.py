"""Telling a source's format from its content, and which files it is made of."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import h5py

from offline_dqn.errors import UserError
from offline_dqn.formats import d3rlpy, dopamine, flat, minari, rl_unplugged
from offline_dqn.formats.source import Source

_GZIP_MAGIC = b"\x1f\x8b"
_ZIP_MAGIC = b"PK"
_FORMATS = "Minari, Dopamine, RL Unplugged, d3rlpy, or flat HDF5 or NPZ"


class Found(NamedTuple):
    files: list[Path]
    """Every file that reading depends on."""
    read: Callable[[ExitStack], Source]
    """What it opens stays open until the stack closes."""


def find(path: Path, episodes: Sequence[int] | None = None) -> Found:
    """`episodes` narrows a Minari dataset."""
    if path.is_dir():
        if found := find_in_folder(path, episodes):
            return found
        inner = next((each for each in sorted(path.glob("*/")) if find_in_folder(each)), None)
        advice = f"; name one inside it, such as {inner}" if inner else ""
        raise UserError(f"this folder holds no dataset that can be read ({_FORMATS}){advice}")
    if path.name in ("metadata.json", "main_data.hdf5"):
        for each in (path, path.resolve()):
            if each.with_name("metadata.json").exists():
                return _minari(each.parent, episodes)
    if path.suffix == ".gz":
        for number, files in dopamine.checkpoints_in(path.parent).items():
            if path in files.values():
                return _dopamine({number: files})
    return Found([path], partial(_read_file, path))


def find_in_folder(path: Path, episodes: Sequence[int] | None = None) -> Found | None:
    for folder in (path, path / "data", path / "replay_logs"):
        if (folder / "metadata.json").exists():
            return _minari(folder, episodes)
        if checkpoints := dopamine.checkpoints_in(folder):
            return _dopamine(checkpoints)
    shards = sorted(path.glob(rl_unplugged.SHARD_FILES))
    return Found(shards, lambda _: rl_unplugged.read(shards, whole_folder=True)) if shards else None


def _minari(folder: Path, episodes: Sequence[int] | None) -> Found:
    inside = [*folder.glob("metadata.json"), *folder.glob("*.hdf5"), *folder.glob("[0-9]*/*")]
    return Found(sorted(filter(Path.is_file, inside)), lambda _: minari.read(folder, episodes))


def _dopamine(checkpoints: dopamine.Checkpoints) -> Found:
    files = [path for each in checkpoints.values() for path in each.values()]
    return Found(files, lambda _: dopamine.read(checkpoints))


def _read_file(path: Path, files: ExitStack) -> Source:
    if h5py.is_hdf5(path):
        # A large chunk cache, since we read in blocks that are smaller than some files' chunks.
        file = files.enter_context(h5py.File(path, rdcc_nbytes=2**28))
        if "num_episodes" in file and "actions_0" in file:
            return d3rlpy.read_version_2(file)
        return d3rlpy.read_version_1(file) if "discrete_action" in file else flat.read_hdf5(file)
    with path.open("rb") as stream:
        magic = stream.read(2)
    if magic == _GZIP_MAGIC:
        return rl_unplugged.read([path])
    if magic == _ZIP_MAGIC:
        return flat.read_npz(path, files)
    raise UserError(f"it is in no format that can be read ({_FORMATS})" if magic else "it is empty")
