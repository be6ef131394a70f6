"""A dataset as a `Memory`: built once in the cache folder, then memory-mapped by every run."""

import shutil
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock

from offline_dqn.data.memory import CUT_SHORT, GAME_OVER, STEP, Memory
from offline_dqn.data.tiles import TILE_WORDS, TILES_PER_FRAME, encode, tile_table
from offline_dqn.envs.protocol import FRAME_SHAPE, STACK
from offline_dqn.errors import UserError
from offline_dqn.files import cache_folder, file_sha256
from offline_dqn.progress import progress_bar
from offline_dqn.storage.dataset_file import DatasetFile
from offline_dqn.storage.episode import Episode

TABLE_TILES = 2**22
"""Tiles searched for repeats at once. A full table goes to disk, so building needs under 1 GB."""
_FRAMES_AT_ONCE = 128
_ARRAYS: dict[str, tuple[type, tuple[int, ...]]] = {
    "tiles": (np.int32, (TILE_WORDS,)),
    "tile_ids": (np.int32, (TILES_PER_FRAME,)),
    "actions": (np.uint8, ()),
    "rewards": (np.float32, ()),
    "kinds": (np.uint8, ()),
    "history": (np.uint8, ()),
}


def load_memory(dataset: DatasetFile) -> Memory:
    """Episode e starts in row `dataset.starts[e] + e`."""
    # Keyed on the file's bytes, not on the hash it claims, so an edited file is checked afresh.
    folder = cache_folder("frames-1") / file_sha256(dataset.path)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            scratch = folder.with_suffix(".tmp")
            scratch.mkdir(exist_ok=True)
            try:
                _build(dataset, scratch)
                scratch.rename(folder)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        tensors: dict[str, Any] = {
            name: torch.from_numpy(np.memmap(folder / name, dtype, "r").reshape(-1, *row_shape))
            for name, (dtype, row_shape) in _ARRAYS.items()
        }
    return Memory(**tensors)


def _build(dataset: DatasetFile, folder: Path) -> None:
    with ExitStack() as stack:
        files = {name: stack.enter_context((folder / name).open("wb")) for name in _ARRAYS}
        bar = stack.enter_context(
            progress_bar(f"indexing {dataset.name}", len(dataset), "frames", delay=2, leave=False)
        )
        table, tiles_on_disk = tile_table(TABLE_TILES), 0
        for episode in dataset.hashed_episodes():
            final = episode.final_observation
            pieces = np.split(
                episode.observations, range(_FRAMES_AT_ONCE, len(episode), _FRAMES_AT_ONCE)
            )
            pieces.append((np.zeros(FRAME_SHAPE, np.uint8) if final is None else final)[None])
            for frames in pieces:
                if table.room < len(frames) * TILES_PER_FRAME:
                    files["tiles"].write(table.rows.data)
                    table, tiles_on_disk = tile_table(TABLE_TILES), tiles_on_disk + table.count
                    if tiles_on_disk + TABLE_TILES >= 2**31:
                        raise UserError(
                            f"{dataset.path}: over the limit of 300 GB of distinct tiles"
                        )
                files["tile_ids"].write((encode(frames, table) + tiles_on_disk).data)
            for name, values in _rows(episode).items():
                files[name].write(values.astype(_ARRAYS[name][0]).data)
            bar.update(len(episode))
        files["tiles"].write(table.rows.data)


def _rows(episode: Episode) -> dict[str, np.ndarray]:
    kinds = np.full(len(episode) + 1, STEP)
    kinds[-1] = GAME_OVER if episode.terminal else CUT_SHORT
    if episode.final_observation is None and not episode.terminal:
        kinds[-2] = CUT_SHORT  # the last action has no frame to bootstrap from
    return {
        "actions": np.append(episode.actions, 0),
        "rewards": np.append(episode.rewards, 0),
        "kinds": kinds,
        "history": np.minimum(np.arange(len(kinds)), STACK - 1),
    }
