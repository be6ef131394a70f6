"""The tiles of datasets' frames: built once in the cache folder, then memory-mapped by every run.

Frame t of episode e is in row `starts[e] + e + t` of the ids; its final frame follows its last.
"""

import shutil
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor
from zlib_ng import zlib_ng

from offline_dqn.data.tiles import Tiling
from offline_dqn.errors import UserError
from offline_dqn.files import cache_folder, json_sha256
from offline_dqn.progress import progress_bar
from offline_dqn.storage.dataset_file import DatasetFile

TABLE_TILES = 2**22
"""Tiles searched for repeats at once. A full table goes to disk, so building needs under 1 GB."""
_TILES_AT_ONCE = 2**14
_FILES = ("tiles", "tile_ids")


def cached_frames(datasets: Sequence[DatasetFile]) -> Path:
    """The folder with these datasets' frames, one after another. A damaged one is built again."""
    keys = [dataset.content_hash for dataset in datasets]
    if len(datasets) == 1:
        return _checked(keys[0], partial(_cut_frames, datasets[0]))
    return _checked(json_sha256(keys), partial(_concatenate, datasets))


def map_frames(folder: Path, tiling: Tiling) -> tuple[Tensor, Tensor]:
    """The tiles, and each frame's ids among them."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        tiles, ids = (torch.from_numpy(np.memmap(folder / name, np.int32, "r")) for name in _FILES)
    return tiles.view(-1, tiling.words), ids.view(-1, tiling.per_frame)


def _checked(key: str, write: Callable[[BinaryIO, BinaryIO], None]) -> Path:
    folder = cache_folder("frames-2") / key
    with FileLock(folder.with_suffix(".lock")):
        if _is_intact(folder):
            return folder
        if folder.exists():
            print(f"the cached frames in {folder} are damaged; rebuilding them", file=sys.stderr)
            shutil.rmtree(folder)
        scratch = folder.with_suffix(".tmp")
        scratch.mkdir(exist_ok=True)
        try:
            with (scratch / "tiles").open("wb") as tiles, (scratch / "tile_ids").open("wb") as ids:
                write(tiles, ids)
            (scratch / "checksums").write_bytes(_checksums(scratch, key))
            scratch.rename(folder)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    return folder


def _is_intact(folder: Path) -> bool:
    try:
        return (folder / "checksums").read_bytes() == _checksums(folder, folder.name)
    except FileNotFoundError:
        return False


def _checksums(folder: Path, key: str) -> bytes:
    lines = [key]
    for name in _FILES:
        with (folder / name).open("rb") as file:
            crc = 0
            while block := file.read(2**18):
                crc = zlib_ng.crc32(block, crc)
            lines.append(f"{name} {file.tell()} {crc:08x}")
    return "\n".join(lines).encode()


def _cut_frames(dataset: DatasetFile, tiles: BinaryIO, ids: BinaryIO) -> None:
    tiling = Tiling(dataset.header.protocol.observations)
    at_once = max(1, _TILES_AT_ONCE // tiling.per_frame)
    table, on_disk = tiling.table(TABLE_TILES), 0

    def encoded(chunks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        nonlocal table, on_disk
        for chunk in chunks:
            for frames in np.split(chunk, range(at_once, len(chunk), at_once)):
                if table.room < len(frames) * tiling.per_frame:
                    tiles.write(table.rows.data)
                    table, on_disk = tiling.table(TABLE_TILES), on_disk + table.count
                    _check_size(on_disk + TABLE_TILES, dataset)
                yield tiling.encode(frames, table) + on_disk

    finals = (row for rows in encoded(dataset.frame_chunks(final=True)) for row in rows)
    stops, done = dataset.starts + dataset.lengths, 0
    label = f"indexing {dataset.name}"
    with progress_bar(label, len(dataset), "frames", delay=2, leave=False) as bar:
        for rows in encoded(dataset.frame_chunks()):
            first, last = stops.searchsorted([done, done + len(rows)], "right")
            *ended, rest = np.split(rows, stops[first:last] - done)
            ids.writelines(piece.tobytes() + next(finals).tobytes() for piece in ended)
            ids.write(rest.tobytes())
            done += len(rows)
            bar.update(len(rows))
    tiles.write(table.rows.data)


def _concatenate(datasets: Sequence[DatasetFile], tiles: BinaryIO, ids: BinaryIO) -> None:
    tiling, on_disk = Tiling(datasets[0].header.protocol.observations), 0
    for dataset in datasets:
        own_tiles, own_ids = map_frames(cached_frames([dataset]), tiling)
        _check_size(on_disk + len(own_tiles), dataset)
        tiles.write(own_tiles.numpy().data)
        for piece in own_ids.split(_TILES_AT_ONCE):
            ids.write((piece.numpy() + on_disk).data)
        on_disk += len(own_tiles)


def _check_size(tiles: int, dataset: DatasetFile) -> None:
    if tiles >= 2**31:
        raise UserError(f"{dataset.path}: over the limit of 2 billion distinct tiles (300 GB)")
