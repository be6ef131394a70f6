"""Convolution on a CPU that does each distinct multiplication of a batch once.

Most of an Atari screen is the same from sample to sample. A feature map is therefore held as its
distinct feature vectors and a grid of ids into them. A layer multiplies each tap of its kernel by
the distinct vectors that fall under it, adds up the products once for each distinct window, and
passes on a new grid of ids. The weights are those of ordinary `nn.Conv2d` layers, and so are the
outputs and gradients.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from offline_dqn.data.row_table import distinct_rows
from offline_dqn.envs.protocol import FRAME_SIZE, STACK

CELL = 4
"""The first layer's stride. It sees the image as a grid of 4x4-pixel cells."""
_GRID = FRAME_SIZE // CELL


class FeatureMap(NamedTuple):
    vectors: Tensor
    """(distinct, channels)"""
    ids: np.ndarray
    """(batch, side, side)"""

    def dense(self) -> Tensor:
        """(batch, side * side, channels)"""
        vectors = _Total.apply(self.vectors, self.ids.reshape(-1, 1))
        return vectors.view(len(self.ids), -1, vectors.shape[1])


def cells(stacks: Tensor) -> FeatureMap:
    """uint8 stacks as a map whose vectors are cells (frame, y, x), with pixels scaled to [0, 1]."""
    words, ids = distinct_rows(_cut_cells(stacks.contiguous().numpy().view(np.int32)))
    pixels = torch.from_numpy(words.view(np.uint8))
    return FeatureMap(pixels.float().div_(255), ids.reshape(-1, _GRID, _GRID))


def convolve_cells(source: FeatureMap, conv: nn.Conv2d) -> FeatureMap:
    """The first layer: a kernel of k pixels at stride 4 is one of k/4 cells at stride 1."""
    size = conv.kernel_size[0] // CELL
    weight = conv.weight.unflatten(3, (size, CELL)).unflatten(2, (size, CELL))
    taps = weight.permute(2, 4, 1, 3, 5, 0).reshape(size * size, -1, conv.out_channels)
    return _convolve(source, taps, conv.bias, size, 1)


def convolve(source: FeatureMap, conv: nn.Conv2d) -> FeatureMap:
    taps = conv.weight.permute(2, 3, 1, 0).flatten(0, 1)
    return _convolve(source, taps, conv.bias, conv.kernel_size[0], conv.stride[0])


def _convolve(
    source: FeatureMap, taps: Tensor, bias: Tensor | None, size: int, stride: int
) -> FeatureMap:
    """`taps` (size * size, in, out) has one matrix for each place in the kernel."""
    side = (source.ids.shape[1] - size) // stride + 1
    windows, ids = distinct_rows(_cut_windows(source.ids, size, stride, side))
    members, terms = _pair_with_taps(windows, len(source.vectors))
    inputs = _Total.apply(source.vectors, members.reshape(-1, 1)).view(*members.shape, -1)
    vectors = _Total.apply(torch.bmm(inputs, taps).flatten(0, 1), terms)
    return FeatureMap(vectors.add_(bias), ids.reshape(-1, side, side))


class _Total(torch.autograd.Function):
    """Row i is the sum of `vectors[ids[i]]`. Torch's own backward is several times slower."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, ids: np.ndarray) -> Tensor:
        ctx.ids, ctx.shape = ids, vectors.shape
        return functional.embedding_bag(torch.from_numpy(ids), vectors.detach(), mode="sum")

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        totals = gradients[0].new_zeros(ctx.shape)
        _scatter_add(totals.numpy(), ctx.ids, gradients[0].contiguous().numpy())
        return totals, None


@numba.njit(cache=True, nogil=True)
def _scatter_add(totals: np.ndarray, ids: np.ndarray, parts: np.ndarray) -> None:
    for row in range(len(ids)):
        for term in range(ids.shape[1]):
            total = np.uint32(ids[row, term])
            for channel in range(parts.shape[1]):
                totals[total, channel] += parts[row, channel]


@numba.njit(cache=True, nogil=True)
def _pair_with_taps(windows: np.ndarray, vectors: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct vectors under each tap, padded to one length, and each window's among them."""
    count, taps = windows.shape
    places = np.full((taps, vectors), -1, np.int32)
    members = np.zeros((taps, min(count, vectors)), np.int32)
    found = np.zeros(taps, np.int32)
    terms = np.empty_like(windows)
    for window in range(count):
        for tap in range(taps):
            vector = np.uint32(windows[window, tap])
            if places[tap, vector] < 0:
                places[tap, vector] = found[tap]
                members[tap, found[tap]] = vector
                found[tap] += 1
            terms[window, tap] = places[tap, vector]
    longest = found.max()
    for window in range(count):
        for tap in range(taps):
            terms[window, tap] += tap * longest
    return members[:, :longest].copy(), terms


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
