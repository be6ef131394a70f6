"""A layer's products and their gradients, each done once and only for inputs above zero.

A layer has a matrix (inputs, outputs) for each tap of its kernel. `patches` (N, taps) says which
input vector lies under each tap, and output n is the sum of those vectors times the taps' matrices.
"""

from typing import NamedTuple

import numpy as np

from offline_dqn.fast.lanes import STEP, Width, add, kernel, load, prefetch, spread, store, total

_TOGETHER = 9
"""Taps whose products are added up in registers."""
_ROWS_AHEAD = 32
_AHEAD = 1024
"""Floats between a weight that is being used and one that is being fetched."""


class Positives(NamedTuple):
    """The entries above zero of some vectors. One more, empty, vector serves as padding."""

    starts: np.ndarray
    channels: np.ndarray
    values: np.ndarray
    """Each vector has an even number, which a 0 makes up."""


@kernel
def positives(vectors: np.ndarray, floor: float) -> Positives:
    starts = np.zeros(len(vectors) + 2, np.uint32)
    channels = np.empty(vectors.size + len(vectors), np.uint32)
    values = np.empty(len(channels), np.float32)
    count = np.uint64(0)
    for vector in range(len(vectors)):
        for channel in range(vectors.shape[1]):
            channels[count], values[count] = channel, vectors[vector, channel]
            count += np.uint64(not vectors[vector, channel] <= np.float32(floor))  # a NaN is kept
        channels[count], values[count] = 0, 0
        count += count & np.uint64(1)
        starts[vector + 1] = count
    starts[-1] = count
    return Positives(starts, channels[:count], values[:count])


class Pairs(NamedTuple):
    """For each tap, the distinct vectors under it, and each patch's place among them."""

    counts: np.ndarray
    members: np.ndarray
    places: np.ndarray


@kernel
def pair_with_taps(patches: np.ndarray, vectors: int) -> Pairs:
    count, taps = patches.shape
    counts = np.zeros(taps, np.uint32)
    members, places = np.empty((taps, count), np.uint32), np.empty((taps, count), np.uint32)
    serials = np.full(vectors + 1, -1, np.int32)  # each vector's latest pair, counted over all taps
    first = 0
    for tap in range(taps):
        found = 0
        for patch in range(count):
            vector = np.uint32(patches[patch, tap])
            known = serials[vector] - first
            is_new = known >> 63  # all ones or all zeros: a branch here would be a coin toss
            place = known & ~is_new | found & is_new
            members[tap, np.uint32(found)], places[tap, patch] = vector, place
            serials[vector] = first + place
            found -= is_new
        counts[tap], first = found, first + found
    return Pairs(counts, members, places)


@kernel
def forward(
    inputs: Positives,
    pairs: Pairs,
    taps: np.ndarray,
    bias: np.ndarray,
    summed: np.ndarray,
    width: Width,
) -> np.ndarray:
    """The outputs. The sum of all taps goes to `summed`, unless that is empty."""
    (starts, channels, values), (counts, members, places) = inputs, pairs
    (_, depth, size), lanes = taps.shape, STEP * len(width)
    count, most = places.shape[1], counts.max()
    outputs = np.empty((count, size), np.float32)
    sums, all_taps = _aligned(count * lanes), _aligned(depth * lanes)
    products, matrix = _aligned(_TOGETHER * most * lanes), _aligned(depth * lanes)
    for column in range(0, size, lanes):
        all_taps[:] = 0
        for first in range(0, len(taps), _TOGETHER):
            last = min(first + _TOGETHER, len(taps))
            for tap in range(first, last):
                for row in range(depth):
                    place = (tap * depth + row) * size + column
                    weights = load(taps, place, width)
                    store(matrix, row * lanes, weights)
                    if len(summed):
                        add(all_taps, row * lanes, weights)
                    for line in range(len(width)):
                        prefetch(taps, place + _ROWS_AHEAD * size + line * STEP)
                for pair in range(counts[tap]):
                    vector, even, odd = members[tap, pair], spread(0, width), spread(0, width)
                    entry, end = np.uint64(starts[vector]), starts[vector + np.uint32(1)]
                    while entry < end:
                        for each in (entry, entry + np.uint64(1)):
                            weights = load(matrix, channels[each] * lanes, width)
                            even = even + spread(values[each], width) * weights
                            if len(width) < 4:  # one narrow sum would leave the processor waiting
                                even, odd = odd, even
                        entry += np.uint64(2)
                    store(products, ((tap - first) * most + pair) * lanes, even + odd)
            for patch in range(count):
                part = load(sums, patch * lanes, width) if first else load(bias, column, width)
                for tap in range(first, last):
                    place = ((tap - first) * most + places[np.uint32(tap), patch]) * lanes
                    part = part + load(products, place, width)
                if last < len(taps):
                    store(sums, patch * lanes, part)
                else:
                    store(outputs, patch * size + column, part)
        for row in range(len(summed)):
            store(summed, row * size + column, load(all_taps, row * lanes, width))
    return outputs


@kernel
def backward_narrow(
    inputs: Positives,
    pairs: Pairs,
    taps: np.ndarray,
    gradient: np.ndarray,
    by_taps: np.ndarray,
    by_values: np.ndarray,
    width: Width,
) -> None:
    """For outputs that are one `width` wide. It fills `by_taps`, and adds to any `by_values`."""
    (starts, channels, values), (counts, members, places) = inputs, pairs
    depth, lanes = taps.shape[1], STEP * len(width)
    by_products, by_matrix = _aligned(counts.max() * lanes), _aligned(depth * lanes)
    for tap in range(len(taps)):
        for pair in range(counts[tap]):
            store(by_products, pair * lanes, spread(0, width))
        for patch in range(len(gradient)):
            add(by_products, places[tap, patch] * lanes, load(gradient, patch * lanes, width))
        for row in range(depth):
            store(by_matrix, row * lanes, spread(0, width))
        for pair in range(counts[tap]):
            vector, part = members[tap, pair], load(by_products, pair * lanes, width)
            entry, end = np.uint64(starts[vector]), starts[vector + np.uint32(1)]
            while entry < end:
                for each in (entry, entry + np.uint64(1)):
                    place = channels[each] * lanes
                    add(by_matrix, place, spread(values[each], width) * part)
                    if len(by_values):
                        weights = load(taps, tap * depth * lanes + place, width)
                        by_values[each] += total(part * weights)
                entry += np.uint64(2)
        for row in range(depth):
            store(by_taps, (tap * depth + row) * lanes, load(by_matrix, row * lanes, width))


@kernel
def backward_wide(
    inputs: Positives,
    pairs: Pairs,
    taps: np.ndarray,
    gradient: np.ndarray,
    by_taps: np.ndarray,
    by_values: np.ndarray,
    common: np.ndarray,
) -> None:
    """The same for a multiple of 64 outputs, in one sweep over the weights. Any `common` gradient
    is added to every tap's."""
    (starts, channels, values), (counts, members, places) = inputs, pairs
    (_, depth, size), width, lanes, most = taps.shape, (0, 0, 0, 0), 4 * STEP, counts.max()
    steps = size // lanes
    pitch = size + STEP  # rows a power of two apart would share cache sets
    by_products = _aligned(most * pitch)
    users, entries = np.empty((2, depth, most + 1), np.uint32)
    found = np.empty(depth, np.uint32)
    for tap in range(len(taps)):
        seen = 0
        for patch in range(len(gradient)):
            pair = places[tap, patch]
            for step in range(steps):
                part = load(gradient, patch * size + step * lanes, width)
                if pair == seen:
                    store(by_products, pair * pitch + step * lanes, part)
                else:
                    add(by_products, pair * pitch + step * lanes, part)
            seen += pair == seen
        found[:] = 0
        for pair in range(counts[tap]):
            vector = members[tap, pair]
            for entry in range(starts[vector], starts[vector + np.uint32(1)]):
                row = channels[entry]
                users[row, found[row]], entries[row, found[row]] = pair * pitch, entry
                found[row] += values[entry] != 0
        for row in range(depth):
            first = (tap * depth + row) * size
            for step in range(steps):
                column = step * lanes
                for line in range(len(width)):
                    prefetch(taps, first + column + _AHEAD + line * STEP)
                    prefetch(by_taps, first + column + _AHEAD + line * STEP)
                sums = load(common, row * size + column, width) if len(common) else spread(0, width)
                for user in range(found[row]):
                    part = load(by_products, users[row, user] + step * lanes, width)
                    sums = sums + spread(values[entries[row, user]], width) * part
                store(by_taps, first + column, sums)
            for user in range(found[row] if len(by_values) else 0):
                sums = spread(0, width)
                for column in range(0, size, lanes):
                    part = load(by_products, users[row, user] + column, width)
                    sums = sums + part * load(taps, first + column, width)
                by_values[entries[row, user]] += total(sums)


@kernel
def scatter(inputs: Positives, by_values: np.ndarray, by_vectors: np.ndarray) -> None:
    starts, channels, values = inputs
    for vector in range(len(by_vectors)):
        for entry in range(starts[vector], starts[vector + 1]):
            by_vectors[vector, channels[entry]] += by_values[entry] * (values[entry] != 0)


@kernel
def _aligned(size: int) -> np.ndarray:
    """Scratch floats that start on a cache line."""
    room = np.empty(size + STEP, np.float32)
    return room[STEP - np.int64(room.ctypes.data) // 4 % STEP :]
