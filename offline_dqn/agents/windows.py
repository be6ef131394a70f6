"""Convolution on a CPU that multiplies each distinct window of a batch once.

Most of an Atari screen is the same from sample to sample. A feature map is therefore held as its
distinct feature vectors and a grid of ids into them. Equal windows of ids give equal outputs, so a
layer gathers the distinct windows, does one matrix product, and passes on a new grid of ids. The
weights are those of ordinary `nn.Conv2d` layers, and so are the outputs and gradients.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from offline_dqn.atari.protocol import FRAME_SIZE, STACK
from offline_dqn.distinct import distinct_rows

CELL = 4
"""The first layer's stride. It sees the image as a grid of 4x4-pixel cells."""
_GRID = FRAME_SIZE // CELL


class FeatureMap(NamedTuple):
    vectors: Tensor
    """(distinct, channels)"""
    ids: np.ndarray
    """(batch, side, side)"""

    def flatten(self) -> Tensor:
        """(batch, side * side * channels), channels last."""
        return _Gather.apply(self.vectors, self.ids.reshape(len(self.ids), -1))


def cells(stacks: Tensor) -> FeatureMap:
    """uint8 stacks as a map whose vectors are cells (frame, y, x), with pixels scaled to [0, 1]."""
    words, ids = distinct_rows(_cut_cells(stacks.contiguous().numpy().view(np.int32)))
    pixels = torch.from_numpy(words.view(np.uint8))
    return FeatureMap(pixels.float().div_(255), ids.reshape(-1, _GRID, _GRID))


def convolve_cells(source: FeatureMap, conv: nn.Conv2d) -> FeatureMap:
    """The first layer: a kernel of k pixels at stride 4 is one of k/4 cells at stride 1."""
    size = conv.kernel_size[0] // CELL
    weight = conv.weight.unflatten(3, (size, CELL)).unflatten(2, (size, CELL))
    return _multiply(source, weight.permute(0, 2, 4, 1, 3, 5), conv.bias, size, 1)


def convolve(source: FeatureMap, conv: nn.Conv2d) -> FeatureMap:
    weight = conv.weight.permute(0, 2, 3, 1)
    return _multiply(source, weight, conv.bias, conv.kernel_size[0], conv.stride[0])


def _multiply(
    source: FeatureMap, weight: Tensor, bias: Tensor | None, size: int, stride: int
) -> FeatureMap:
    side = (source.ids.shape[1] - size) // stride + 1
    windows, ids = distinct_rows(_cut_windows(source.ids, size, stride, side))
    vectors = functional.linear(_Gather.apply(source.vectors, windows), weight.flatten(1), bias)
    return FeatureMap(vectors, ids.reshape(-1, side, side))


class _Gather(torch.autograd.Function):
    """Row i is the vectors `ids[i]`, end to end. Torch's own backward is several times slower."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, ids: np.ndarray) -> Tensor:
        ctx.ids, ctx.shape = ids.reshape(-1), vectors.shape
        return vectors.index_select(0, torch.from_numpy(ctx.ids)).view(len(ids), -1)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        parts = gradients[0].contiguous().view(len(ctx.ids), -1)
        totals = parts.new_zeros(ctx.shape)
        _scatter_add(totals.numpy(), ctx.ids, parts.numpy())
        return totals, None


@numba.njit(cache=True, nogil=True)
def _scatter_add(totals: np.ndarray, ids: np.ndarray, parts: np.ndarray) -> None:
    for index in range(len(ids)):
        total, part = totals[ids[index]], parts[index]
        for channel in range(len(part)):
            total[channel] += part[channel]


@numba.njit(cache=True, nogil=True)
def _cut_cells(stacks: np.ndarray) -> np.ndarray:
    # Sizes are constants so that the copy is unrolled. A word is one line of a cell.
    lines = stacks.reshape(-1, STACK, _GRID, CELL, _GRID)
    words = np.empty((len(lines), _GRID, _GRID, STACK, CELL), np.int32)
    for sample in range(len(lines)):
        for y in range(_GRID):
            for x in range(_GRID):
                for frame in range(STACK):
                    for line in range(CELL):
                        words[sample, y, x, frame, line] = lines[sample, frame, y, line, x]
    return words.reshape(len(lines), _GRID * _GRID, STACK * CELL)


@numba.njit(cache=True, nogil=True)
def _cut_windows(ids: np.ndarray, size: int, stride: int, side: int) -> np.ndarray:
    sources = np.empty((side, side, size, size), np.uint32)
    for y, x, dy, dx in np.ndindex(sources.shape):
        sources[y, x, dy, dx] = (y * stride + dy) * ids.shape[2] + x * stride + dx
    flat_sources, flat_ids = sources.reshape(-1), ids.reshape(len(ids), -1)
    windows = np.empty((len(ids), sources.size), np.int32)
    for sample in range(len(ids)):
        for index in range(sources.size):
            windows[sample, index] = flat_ids[sample, flat_sources[index]]
    return windows.reshape(len(ids), side * side, size * size)
