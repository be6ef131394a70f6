"""Shrinking screens by area, with the same result on every processor.

OpenCV's `INTER_AREA` sums in float32, across and then down. Its ARM builds fuse each multiply and
add, which now and then rounds a pixel the other way. Numba fuses nothing unless asked to.
"""

from functools import cache

import numba
import numpy as np

_NEGLIGIBLE_OVERLAP = 1e-3


def shrink(screens: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Grey uint8 (N, H, W) to (N, *shape), as OpenCV does on x86."""
    (height, width), frames = screens.shape[1:], np.empty((len(screens), *shape), np.uint8)
    down, across = _taps(height, shape[0]), _taps(width, shape[1])
    _sum_taps(np.ascontiguousarray(screens), *down, *across, frames)
    return frames


@cache
def _taps(size: int, smaller: int) -> tuple[np.ndarray, np.ndarray]:
    """For each new pixel, the old ones that it covers and their shares, padded with zeros."""
    scale = size / smaller
    left = np.arange(smaller)[:, None] * scale
    sources = np.floor(left) + np.arange(int(np.ceil(scale)) + 1)
    overlap = np.minimum(sources + 1, left + scale) - np.maximum(sources, left)
    shares = np.where(overlap > _NEGLIGIBLE_OVERLAP, overlap / scale, 0)
    return np.minimum(sources, size - 1).astype(np.uint32), shares.astype(np.float32)


@numba.njit(cache=True, nogil=True)
def _sum_taps(
    screens: np.ndarray,
    rows: np.ndarray,
    row_shares: np.ndarray,
    columns: np.ndarray,
    column_shares: np.ndarray,
    frames: np.ndarray,
) -> None:
    narrow = np.empty((screens.shape[1], len(columns)), np.float32)
    line = np.empty(len(columns), np.float32)
    for index, screen in enumerate(screens):
        for y in range(len(screen)):
            if y and _same(screen[y], screen[y - 1]):  # most lines of an Atari screen
                narrow[y] = narrow[y - 1]
                continue
            for x in range(len(columns)):
                total = np.float32(0)
                for tap in range(columns.shape[1]):
                    total += np.float32(screen[y, columns[x, tap]]) * column_shares[x, tap]
                narrow[y, x] = total
        for y in range(len(rows)):
            line[:] = 0
            for tap in range(rows.shape[1]):
                source, share = narrow[rows[y, tap]], row_shares[y, tap]
                for x in range(len(line)):
                    line[x] += source[x] * share
            for x in range(len(line)):
                frames[index, y, x] = np.rint(line[x])


@numba.njit(cache=True, nogil=True)
def _same(one: np.ndarray, other: np.ndarray) -> bool:
    differing = 0
    for x in range(len(one)):
        differing |= one[x] ^ other[x]
    return differing == 0
