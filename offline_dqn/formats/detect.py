"""Telling a source's format from its content."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import h5py

from offline_dqn.errors import UserError
from offline_dqn.formats import d3rlpy, dopamine, flat, minari, rl_unplugged
from offline_dqn.formats.source import Source

_GZIP_MAGIC = b"\x1f\x8b"
_ZIP_MAGIC = b"PK"
_FORMATS = "Minari, Dopamine, RL Unplugged, d3rlpy, or flat HDF5 or NPZ"


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    with ExitStack() as files:
        yield _from_folder(path) if path.is_dir() else _from_file(path, files)


def folder_reader(path: Path) -> Callable[[], Source] | None:
    """What would read this folder, if it holds a dataset."""
    for folder in (path, path / "data", path / "replay_logs"):
        if (folder / "metadata.json").exists():
            return partial(minari.read, folder)
        if any(folder.glob(dopamine.FRAME_FILES)):
            return partial(dopamine.read, folder)
    shards = sorted(path.glob(rl_unplugged.SHARD_FILES))
    return partial(rl_unplugged.read, shards) if shards else None


def _from_folder(path: Path) -> Source:
    if read := folder_reader(path):
        return read()
    raise UserError(f"this folder holds no dataset that can be read ({_FORMATS})")


def _from_file(path: Path, files: ExitStack) -> Source:
    if (
        path.name in ("metadata.json", "main_data.hdf5")
        and path.with_name("metadata.json").exists()
    ):
        return minari.read(path.parent)
    if path.match("*_ckpt.*.gz"):
        return dopamine.read(path.parent, only=int(path.suffixes[-2][1:]))
    if h5py.is_hdf5(path):
        # A large chunk cache, since we read in blocks that are smaller than some files' chunks.
        file = files.enter_context(h5py.File(path, rdcc_nbytes=2**28))
        if "num_episodes" in file:
            return d3rlpy.read_version_2(file)
        return d3rlpy.read_version_1(file) if "discrete_action" in file else flat.read_hdf5(file)
    with path.open("rb") as stream:
        magic = stream.read(2)
    if magic == _GZIP_MAGIC:
        return rl_unplugged.read([path])
    if magic == _ZIP_MAGIC:
        return flat.read_npz(path, files)
    raise UserError(f"it is in no format that can be read ({_FORMATS})" if magic else "it is empty")
