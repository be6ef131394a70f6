"""Finding the distinct patches in a batch of grids, exactly and in linear time."""

from functools import cache

import numpy as np

from offline_dqn.fast.lanes import kernel

_MULTIPLIERS = np.random.default_rng(0).integers(2**64, size=64, dtype=np.uint64) | np.uint64(1)


def distinct_patches(
    grids: np.ndarray, size: tuple[int, int], stride: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """For int32 `grids` (batch, planes, height, width): the distinct patches, each flattened from
    (planes, *size), and which of them lies at each position, (batch, rows, columns)."""
    corners, offsets = _layout(grids.shape[1:], size, stride)
    planes = grids.reshape(*grids.shape[:2], -1)
    # A tuple's length is known when compiling, so the loops over a patch are unrolled.
    counts = (0,) * grids.shape[1], (0,) * (size[0] * size[1])
    patches, ids = _number(planes, corners.ravel(), offsets, *counts)
    return patches, ids.reshape(-1, *corners.shape)


@cache
def _layout(
    shape: tuple[int, ...], size: tuple[int, int], stride: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Where each patch starts in a sample, and how far from there each of its words is."""
    places = np.arange(np.prod(shape), dtype=np.uint32).reshape(shape)
    rows, columns = shape[1] - size[0] + 1, shape[2] - size[1] + 1
    corners = places[0, : rows : stride[0], : columns : stride[1]].copy()
    return corners, places[:, : size[0], : size[1]].flatten()


@kernel
def _number(
    grids: np.ndarray,
    corners: np.ndarray,
    offsets: np.ndarray,
    planes: tuple[int, ...],
    area: tuple[int, ...],
) -> tuple[np.ndarray, np.ndarray]:
    words, flat = len(planes) * len(area), grids.reshape(len(grids), -1)
    ids = np.empty((len(grids), len(corners)), np.int32)
    patches = np.empty((ids.size, words), np.int32)
    bits = int(np.log2(ids.size)) + 2
    slots = np.zeros(1 << bits, np.uint32)  # a patch's id plus one, or 0 when empty
    changes = np.ones(grids.shape[2], np.int32)
    changed, homes = np.empty(len(corners), np.uint32), np.empty(len(corners), np.uint64)
    count = np.uint32(0)
    for sample in range(len(grids)):
        # Most positions hold what they held in the sample before, and need no hashing.
        if sample:
            before = np.uint32(sample - 1)
            for place in range(len(changes)):
                difference = 0
                for plane in range(len(planes)):
                    difference |= grids[sample, plane, place] ^ grids[before, plane, place]
                changes[place] = difference
            for position in range(len(corners)):
                ids[sample, position] = ids[before, position]
        found = 0
        for position in range(len(corners)):
            difference = 0
            for word in range(len(area)):
                difference |= changes[corners[position] + offsets[word]]
            changed[np.uint32(found)] = position
            found += difference != 0

        for index in range(found):
            corner, digest = corners[changed[index]], np.uint64(0)
            for word in range(words):
                digest += np.uint32(flat[sample, corner + offsets[word]]) * _MULTIPLIERS[word]
            homes[index] = digest >> np.uint64(64 - bits)
        for index in range(found):
            corner, slot = corners[changed[index]], homes[index]
            while slots[slot]:
                difference, known = 0, np.uint32(slots[slot] - 1)
                for word in range(words):
                    difference |= patches[known, word] ^ flat[sample, corner + offsets[word]]
                if not difference:
                    break
                slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
            if not slots[slot]:
                for word in range(words):
                    patches[count, word] = flat[sample, corner + offsets[word]]
                count = slots[slot] = np.uint32(count + 1)
            ids[sample, changed[index]] = slots[slot] - 1
    return patches[:count], ids
