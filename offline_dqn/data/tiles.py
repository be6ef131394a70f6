"""Frames are cut into tiles, and each distinct tile is kept once."""

import math

import numba
import numpy as np
import torch
from torch import Tensor

from offline_dqn.data.row_table import RowTable
from offline_dqn.envs.environment import Observations

_SIDE = 12
_LINE_WORDS = _SIDE // 4  # pixels move four at a time, as int32
_SQUARE_WORDS = _SIDE * _LINE_WORDS
_LINE = np.dtype([("left", np.int64), ("right", np.int32)])  # a square's line, in two moves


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
            changed, places = _cut_changed(frames.view(np.int32))
            return table.add(changed[None])[0][places]
        padded = np.zeros((len(frames), self.per_frame * self.words * 4), np.uint8)
        padded[:, : self._blank.nbytes] = frames.reshape(len(frames), -1).view(np.uint8)
        return table.add(padded.view(np.int32).reshape(-1, self.per_frame, self.words))

    def decode(self, ids: Tensor, tiles: Tensor) -> Tensor:
        """The frames with these tile ids (..., per_frame), on the device of the tiles."""
        if not (self.squares and runs_on_host(tiles)):
            return self.gather(ids, tiles)
        bands = _paste(ids.numpy().reshape(-1, self._shape[1] // _SIDE), tiles.numpy().view(_LINE))
        return torch.from_numpy(bands.view(np.uint8).reshape(*ids.shape[:-1], *self._shape))

    def gather(self, ids: Tensor, tiles: Tensor) -> Tensor:
        """`decode` in plain PyTorch."""
        words = tiles.index_select(0, ids.flatten())
        if self.squares:
            words = words.view(-1, self._shape[1] // _SIDE, _SIDE, _LINE_WORDS).transpose(1, 2)
        words = words.reshape(-1, self.per_frame * self.words)
        values = words.view(getattr(torch, self.observations.dtype))[:, : self._blank.size]
        return values.reshape(*ids.shape[:-1], *self._shape).contiguous()


def runs_on_host(tensor: Tensor) -> bool:
    """Whether a numba kernel can stand in for the plain PyTorch beside it."""
    return tensor.is_cpu and not torch.compiler.is_compiling()


@numba.njit(cache=True, nogil=True)
def _cut_changed(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The squares that differ from the frame before, and each square's place among them."""
    count, height, width = frames.shape
    rows, columns = height // _SIDE, width // _LINE_WORDS
    bands = frames.reshape(count, rows, _SIDE * width)
    squares = np.empty((count * rows * columns, _SQUARE_WORDS), np.int32)
    places = np.empty((count, rows * columns), np.int32)
    found = 0
    for frame in range(count):
        for row in range(rows):
            band, before = bands[frame, row], bands[frame - 1, row]
            band_changed = np.int32(frame == 0)
            for word in range(len(band)):
                band_changed = np.int32(band_changed | band[word] ^ before[word])
            for column in range(columns):
                changed, place = np.int32(frame == 0), row * columns + column
                if band_changed:
                    for y in range(_SIDE):
                        for x in range(_LINE_WORDS):
                            at = np.uint32(y * width + column * _LINE_WORDS + x)
                            squares[found, y * _LINE_WORDS + x] = band[at]
                            changed = np.int32(changed | band[at] ^ before[at])
                places[frame, place] = found if changed else places[frame - 1, place]
                found += changed != 0
    return squares[:found], places


@numba.njit(cache=True, nogil=True)
def _paste(ids: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Each row of `ids` is a band of squares, side by side."""
    bands = np.empty((len(ids), _SIDE, ids.shape[1]), squares.dtype)
    for band in range(len(ids)):
        for column in range(ids.shape[1]):
            square = np.uint32(ids[band, column])
            for y in range(_SIDE):
                bands[band, y, column] = squares[square, y]
    return bands
