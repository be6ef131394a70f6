"""The frame store: a frame is 49 tiles of 12x12 pixels, and each distinct tile is kept once."""

import numba
import numpy as np
import torch
from torch import Tensor

from offline_dqn.data.row_table import RowTable
from offline_dqn.envs.protocol import FRAME_SHAPE, FRAME_SIZE

_SIDE = 12
_GRID = FRAME_SIZE // _SIDE
_LINE_WORDS = _SIDE // 4  # pixels move four at a time, as int32
TILES_PER_FRAME = _GRID * _GRID
TILE_WORDS = _SIDE * _LINE_WORDS


def tile_table(capacity: int) -> RowTable:
    """An empty table but for the black tile, whose id 0 pads stacks at an episode's start."""
    table = RowTable(capacity, TILE_WORDS)
    table.add(np.zeros((1, 1, TILE_WORDS), np.int32))
    return table


def encode(frames: np.ndarray, table: RowTable) -> np.ndarray:
    """The tile ids (N, 49) of `frames` (N, 84, 84). New tiles are added to `table`."""
    return table.add(_cut(np.ascontiguousarray(frames).view(np.int32)))


def decode(ids: Tensor, tiles: Tensor) -> Tensor:
    """The frames (..., 84, 84) with these tile ids (..., 49), on the device of the tiles."""
    flat = ids.reshape(-1, TILES_PER_FRAME)
    if tiles.is_cpu:
        words = torch.from_numpy(_paste(flat.numpy(), tiles.numpy()))
    else:
        words = gather_tiles(flat, tiles)
    return words.view(torch.uint8).view(*ids.shape[:-1], *FRAME_SHAPE)


def gather_tiles(ids: Tensor, tiles: Tensor) -> Tensor:
    """`_paste` for any device."""
    grid = tiles.index_select(0, ids.flatten()).view(-1, _GRID, _GRID, _SIDE, _LINE_WORDS)
    return grid.transpose(2, 3).reshape(len(ids), FRAME_SIZE, -1)


@numba.njit(cache=True, nogil=True)
def _cut(frames: np.ndarray) -> np.ndarray:
    lines = frames.reshape(-1, _GRID, _SIDE, _GRID, _LINE_WORDS)
    tiles = np.empty((len(frames), _GRID, _GRID, _SIDE, _LINE_WORDS), np.int32)
    for frame in range(len(frames)):
        for row in range(_GRID):
            for column in range(_GRID):
                for y in range(_SIDE):
                    for x in range(_LINE_WORDS):
                        tiles[frame, row, column, y, x] = lines[frame, row, y, column, x]
    return tiles.reshape(len(frames), TILES_PER_FRAME, TILE_WORDS)


@numba.njit(cache=True, nogil=True)
def _paste(ids: np.ndarray, tiles: np.ndarray) -> np.ndarray:
    grid, squares = ids.reshape(-1, _GRID, _GRID), tiles.reshape(-1, _SIDE, _LINE_WORDS)
    lines = np.empty((len(ids), _GRID, _SIDE, _GRID, _LINE_WORDS), np.int32)
    for frame in range(len(ids)):
        for row in range(_GRID):
            for column in range(_GRID):
                tile = np.uint32(grid[frame, row, column])
                for y in range(_SIDE):
                    for x in range(_LINE_WORDS):
                        lines[frame, row, y, column, x] = squares[tile, y, x]
    return lines.reshape(len(ids), FRAME_SIZE, _GRID * _LINE_WORDS)
