"""Work on a feature map's vectors one at a time, each beside its gradient."""

import numpy as np

from offline_dqn.fast.lanes import STEP, Width, add, kernel, load, maximum, spread, store, total


@kernel
def scale_pixels(pixels: np.ndarray) -> np.ndarray:
    scaled = np.empty(len(pixels), np.float32)
    for index in range(len(pixels)):
        scaled[index] = np.float32(pixels[index]) / np.float32(255)
    return scaled


@kernel
def average(vectors: np.ndarray, ids: np.ndarray, width: Width) -> np.ndarray:
    """Each sample's mean over its positions, after a ReLU."""
    depth = STEP * len(width)
    means = np.empty((len(ids), depth), np.float32)
    for sample in range(len(ids)):
        sums = zeros = spread(0, width)
        for position in range(ids.shape[1]):
            sums = sums + maximum(load(vectors, ids[sample, position] * depth, width), zeros)
        store(means, sample * depth, sums * spread(1 / ids.shape[1], width))
    return means


@kernel
def average_backward(
    vectors: np.ndarray, ids: np.ndarray, width: Width, by_means: np.ndarray, by_vectors: np.ndarray
) -> None:
    depth, shares = STEP * len(width), np.zeros_like(vectors)
    for sample in range(len(ids)):
        share = load(by_means, sample * depth, width) * spread(1 / ids.shape[1], width)
        for position in range(ids.shape[1]):
            add(shares, ids[sample, position] * depth, share)
    for vector in range(len(vectors)):
        for channel in range(depth):
            by_vectors[vector, channel] += shares[vector, channel] * (vectors[vector, channel] > 0)


@kernel
def normalise(
    vectors: np.ndarray, gain: np.ndarray, width: Width, bias: np.ndarray, eps: float
) -> tuple[np.ndarray, ...]:
    count, depth = len(vectors), STEP * len(width)
    share, outputs = np.float32(1 / depth), np.empty_like(vectors)
    means, scales = np.empty(count, np.float32), np.empty(count, np.float32)
    for row in range(count):
        means[row] = total(load(vectors, row * depth, width)) * share
    for row in range(count):
        centred = load(vectors, row * depth, width) - spread(means[row], width)
        scales[row] = total(centred * centred)
    for row in range(count):
        scales[row] = np.float32(1) / np.sqrt(scales[row] * share + np.float32(eps))
    for row in range(count):
        centred = load(vectors, row * depth, width) - spread(means[row], width)
        normal = centred * spread(scales[row], width)
        store(outputs, row * depth, normal * load(gain, 0, width) + load(bias, 0, width))
    return outputs, means, scales


@kernel
def normalise_backward(
    vectors: np.ndarray,
    gain: np.ndarray,
    width: Width,
    means: np.ndarray,
    scales: np.ndarray,
    gradient: np.ndarray,
    by_vectors: np.ndarray,
) -> tuple[np.ndarray, ...]:
    depth = STEP * len(width)
    share = np.float32(1 / depth)
    gain_sum, bias_sum = spread(0, width), spread(0, width)
    for row in range(len(vectors)):
        scale, part = spread(scales[row], width), load(gradient, row * depth, width)
        normal = (load(vectors, row * depth, width) - spread(means[row], width)) * scale
        gain_sum, bias_sum = gain_sum + part * normal, bias_sum + part
        part = part * load(gain, 0, width)
        along = normal * spread(total(part * normal) * share, width)
        add(by_vectors, row * depth, (part - spread(total(part) * share, width) - along) * scale)
    by_gain, by_bias = np.empty_like(gain), np.empty_like(gain)
    store(by_gain, 0, gain_sum)
    store(by_bias, 0, bias_sum)
    return by_gain, by_bias


@kernel
def add_up(vectors: np.ndarray) -> np.ndarray:
    count, depth = vectors.shape
    sums = np.empty(depth, np.float32)
    for column in range(0, depth, STEP):
        part = spread(0, (0,))
        for vector in range(count):
            part = part + load(vectors, vector * depth + column, (0,))
        store(sums, column, part)
    return sums


@kernel
def add_at(sums: np.ndarray, ids: np.ndarray, vectors: np.ndarray) -> None:
    depth = vectors.shape[1]
    for vector in range(len(vectors)):
        for column in range(0, depth, STEP):
            add(sums, ids[vector] * depth + column, load(vectors, vector * depth + column, (0,)))


@kernel
def largest(vectors: np.ndarray, patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's largest value in each patch, and the first vector that has it."""
    values = np.full((len(patches), vectors.shape[1]), -np.inf, np.float32)
    winners = np.zeros(values.shape, np.uint32)
    for patch in range(len(patches)):
        for tap in range(patches.shape[1]):
            vector = np.uint32(patches[patch, tap])
            for channel in range(vectors.shape[1] if vector < len(vectors) else 0):
                value, best = vectors[vector, channel], values[patch, channel]
                winners[patch, channel] = vector if value > best else winners[patch, channel]
                values[patch, channel] = value if value > best else best
    return values, winners


@kernel
def largest_backward(winners: np.ndarray, gradient: np.ndarray, by_vectors: np.ndarray) -> None:
    for patch in range(len(winners)):
        for channel in range(winners.shape[1]):
            by_vectors[winners[patch, channel], channel] += gradient[patch, channel]
