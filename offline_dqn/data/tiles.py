"""Frames are cut into tiles, and each distinct tile is kept once."""

import math

import numba
import numpy as np
import torch
from torch import Tensor

from offline_dqn.data.row_table import RowTable
from offline_dqn.envs.environment import Observations
from offline_dqn.envs.protocol import ATARI_OBSERVATIONS

_SIDE = 12
_LINE_WORDS = _SIDE // 4  # pixels move four at a time, as int32
_SQUARE_WORDS = _SIDE * _LINE_WORDS


class Tiling:
    """Grey images that divide into 12x12 squares are cut so; any other frame into runs of bytes."""

    def __init__(self, observations: Observations) -> None:
        self.observations = observations
        self._shape, self._blank = observations.frame_shape, observations.blank_frame()
        self.squares = (
            observations.dtype == "uint8"
            and len(self._shape) == 2
            and not any(side % _SIDE for side in self._shape)
        )
        frame_words = math.ceil(self._blank.nbytes / 4)
        self.per_frame = math.ceil(frame_words / _SQUARE_WORDS)
        self.words = math.ceil(frame_words / self.per_frame)
        """The 32-bit words of one tile."""

    def table(self, capacity: int) -> RowTable:
        """An empty table but for the blank tile, whose id 0 pads stacks at an episode's start."""
        table = RowTable(capacity, self.words)
        table.add(np.zeros((1, 1, self.words), np.int32))
        return table

    def encode(self, frames: np.ndarray, table: RowTable) -> np.ndarray:
        """The tile ids (N, per_frame) of N frames. New tiles are added to `table`."""
        frames = np.ascontiguousarray(frames, self._blank.dtype)
        if self.squares:
            return table.add(_cut(frames.view(np.int32)))
        padded = np.zeros((len(frames), self.per_frame * self.words * 4), np.uint8)
        padded[:, : self._blank.nbytes] = frames.reshape(len(frames), -1).view(np.uint8)
        return table.add(padded.view(np.int32).reshape(-1, self.per_frame, self.words))

    def decode(self, ids: Tensor, tiles: Tensor) -> Tensor:
        """The frames with these tile ids (..., per_frame), on the device of the tiles."""
        if not (self.squares and tiles.is_cpu) or torch.compiler.is_compiling():
            return self.gather(ids, tiles)
        grids = ids.reshape(-1, self._shape[1] // _SIDE).numpy()
        pixels = torch.from_numpy(_paste(grids, tiles.numpy()).view(np.uint8))
        return pixels.view(*ids.shape[:-1], *self._shape)

    def gather(self, ids: Tensor, tiles: Tensor) -> Tensor:
        """`decode` in plain PyTorch."""
        words = tiles.index_select(0, ids.flatten())
        if self.squares:
            words = words.view(-1, self._shape[1] // _SIDE, _SIDE, _LINE_WORDS).transpose(1, 2)
        words = words.reshape(-1, self.per_frame * self.words)
        values = words.view(getattr(torch, self.observations.dtype))[:, : self._blank.size]
        return values.reshape(*ids.shape[:-1], *self._shape).contiguous()


@numba.njit(cache=True, nogil=True)
def _cut(frames: np.ndarray) -> np.ndarray:
    columns = frames.shape[2] // _LINE_WORDS
    bands = frames.reshape(-1, _SIDE, columns, _LINE_WORDS)
    tiles = np.empty((len(bands), columns, _SIDE, _LINE_WORDS), np.int32)
    for band in range(len(bands)):
        for column in range(columns):
            for y in range(_SIDE):
                for x in range(_LINE_WORDS):
                    tiles[band, column, y, x] = bands[band, y, column, x]
    return tiles.reshape(len(frames), frames.shape[1] // _SIDE * columns, _SQUARE_WORDS)


@numba.njit(cache=True, nogil=True)
def _paste(ids: np.ndarray, tiles: np.ndarray) -> np.ndarray:
    """Each row of `ids` is a band of squares, side by side."""
    squares = tiles.reshape(-1, _SIDE, _LINE_WORDS)
    bands = np.empty((len(ids), _SIDE, ids.shape[1], _LINE_WORDS), np.int32)
    for band in range(len(ids)):
        for column in range(ids.shape[1]):
            tile = np.uint32(ids[band, column])
            for y in range(_SIDE):
                for x in range(_LINE_WORDS):
                    bands[band, y, column, x] = squares[tile, y, x]
    return bands


ATARI_TILING = Tiling(ATARI_OBSERVATIONS)
TILES_PER_FRAME, TILE_WORDS = ATARI_TILING.per_frame, ATARI_TILING.words
encode, tile_table = ATARI_TILING.encode, ATARI_TILING.table
