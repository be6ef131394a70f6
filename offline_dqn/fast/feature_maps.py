"""Layers on a CPU that do each distinct multiplication of a batch once.

Most of an Atari screen is the same from sample to sample. A feature map is therefore held as its
distinct vectors and a grid of ids into them, and a layer works on each distinct patch of ids. Every
layer with weights here includes the ReLU before it, and skips the inputs that the ReLU zeroes.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from offline_dqn.fast import products, vector_kernels
from offline_dqn.fast.lanes import STEP, width_for
from offline_dqn.fast.patches import distinct_patches
from offline_dqn.fast.tape import Node, Tape, array

CELL = 4
"""The first layer's stride. It sees the image as a grid of 4x4-pixel cells."""
Padding = tuple[int, ...]
"""Left, right, top and bottom."""
_NONE = np.empty((0, 0), np.float32)


class FeatureMap(Node):
    def __init__(self, vectors: np.ndarray, ids: np.ndarray, needs_gradient: bool = True) -> None:
        super().__init__(vectors, needs_gradient)
        self.ids = ids  # (batch, rows, columns)


def cells(stacks: Tensor) -> FeatureMap:
    """uint8 stacks as a map whose vectors are cells (frame, y, x), with pixels scaled to [0, 1]."""
    lines = array(stacks.contiguous()).view(np.int32)
    return _scaled(*distinct_patches(lines, (CELL, 1), (CELL, 1)))


def pixels(stacks: Tensor) -> FeatureMap:
    """Likewise, with a vector of four frames for each pixel."""
    words = array(stacks.permute(0, 2, 3, 1).contiguous()).view(np.int32)[:, None, :, :, 0]
    return _scaled(*distinct_patches(words, (1, 1), (1, 1)))


def _scaled(words: np.ndarray, ids: np.ndarray) -> FeatureMap:
    vectors = vector_kernels.scale_pixels(words.view(np.uint8).ravel())
    return FeatureMap(vectors.reshape(len(words), -1), ids, needs_gradient=False)


def convolve_cells(tape: Tape, source: FeatureMap, conv: nn.Conv2d) -> FeatureMap:
    """The first layer: a kernel of k pixels at stride 4 is one of k/4 cells at stride 1."""
    size = conv.kernel_size[0] // CELL
    patches, ids = _patches(source, size, 1, (0, 0, 0, 0))
    split = (conv.out_channels, conv.in_channels, size, CELL, size, CELL)
    return _multiply(tape, source, patches, ids, conv, (2, 4, 1, 3, 5, 0), split)


def convolve(
    tape: Tape, source: FeatureMap, conv: nn.Conv2d, padding: Padding, rectified: bool = True
) -> FeatureMap:
    patches, ids = _patches(source, conv.kernel_size[0], conv.stride[0], padding)
    return _multiply(tape, source, patches, ids, conv, (2, 3, 1, 0), rectified=rectified)


def linear(tape: Tape, source: FeatureMap, layer: nn.Linear, centred: bool = False) -> FeatureMap:
    """A linear layer on the flattened map is a convolution with a tap for each position."""
    patches = source.ids.reshape(len(source.ids), -1)
    return _multiply(tape, source, patches, _NONE, layer, (1, 0), centred=centred)


def layer_norm(tape: Tape, source: FeatureMap, norm: nn.LayerNorm) -> FeatureMap:
    gain, bias = norm.weight, norm.bias
    work = source.vectors, array(gain), (0,) * (source.vectors.shape[1] // STEP)
    vectors, *moments = vector_kernels.normalise(*work, array(bias), norm.eps)

    def backward(gradient: np.ndarray) -> tuple[np.ndarray, ...]:
        return vector_kernels.normalise_backward(*work, *moments, gradient, source.gradient)

    tape.record(output := FeatureMap(vectors, source.ids), backward, gain, bias)
    return output


def max_pool(tape: Tape, source: FeatureMap) -> FeatureMap:
    """Over 3x3 places at stride 2, padded by 1."""
    patches, ids = _patches(source, 3, 2, (1, 1, 1, 1))
    vectors, winners = vector_kernels.largest(source.vectors, patches)

    def backward(gradient: np.ndarray) -> tuple[np.ndarray, ...]:
        vector_kernels.largest_backward(winners, gradient, source.gradient)
        return ()

    tape.record(output := FeatureMap(vectors, ids), backward)
    return output


def plus(tape: Tape, source: FeatureMap, residual: FeatureMap) -> FeatureMap:
    """`residual` is made from `source`, so each of its vectors lies on only one of those."""
    beneath = np.empty(len(residual.vectors), np.int32)
    beneath[residual.ids] = source.ids

    def backward(gradient: np.ndarray) -> tuple[np.ndarray, ...]:
        residual.summed = gradient
        vector_kernels.add_at(source.gradient, beneath, gradient)
        return ()

    vectors = residual.vectors + source.vectors.take(beneath, 0)
    tape.record(output := FeatureMap(vectors, residual.ids), backward)
    return output


def spread_out(tape: Tape, source: FeatureMap) -> Node:
    """A vector for every place of every sample, before the ReLU."""

    def backward(gradient: np.ndarray) -> tuple[np.ndarray, ...]:
        vector_kernels.add_at(source.gradient, source.ids.ravel(), gradient)
        return ()

    tape.record(output := Node(source.vectors.take(source.ids.ravel(), 0)), backward)
    return output


def _patches(
    source: FeatureMap, size: int, stride: int, padding: Padding
) -> tuple[np.ndarray, np.ndarray]:
    """Padding gets the id after the last vector's."""
    ids = source.ids
    if any(padding):
        ids = np.pad(ids, ((0, 0), padding[2:], padding[:2]), constant_values=len(source.vectors))
    return distinct_patches(ids[:, None], (size, size), (stride, stride))


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Torch's, since NumPy's has threads of its own that the `threads` setting does not reach."""
    return (torch.from_numpy(left) @ torch.from_numpy(right)).numpy()


def _multiply(
    tape: Tape,
    source: FeatureMap,
    patches: np.ndarray,
    ids: np.ndarray,
    layer: Any,
    order: tuple[int, ...],
    split: tuple[int, ...] | None = None,
    centred: bool = False,
    rectified: bool = True,
) -> FeatureMap:
    """The weight, reshaped to `split` with its axes in `order`, is (taps..., inputs..., outputs).

    If `centred`, each sample's mean over its patch is first taken from its inputs.
    """
    weight, bias = layer.weight, layer.bias
    weights, biases = array(weight), array(bias)
    (count, depth), size = source.vectors.shape, len(biases)

    def arranged(values: np.ndarray) -> np.ndarray:
        return values.reshape(split or values.shape).transpose(order)

    taps = np.ascontiguousarray(arranged(weights)).reshape(patches.shape[1], depth, size)
    inputs = products.positives(source.vectors, 0.0 if rectified else -np.inf)
    work = inputs, products.pair_with_taps(patches, count), taps
    summed = np.empty((depth, size), np.float32) if centred else _NONE
    vectors = products.forward(*work, biases, summed, width_for(size))
    if centred:  # the mean that every position loses meets the sum of all taps
        averaging = source.vectors, patches, width_for(depth)
        means = vector_kernels.average(*averaging)
        vectors -= _product(means, summed)

    def backward(gradient: np.ndarray) -> tuple[np.ndarray, ...]:
        by_weights = torch.empty_like(weight).numpy()  # aligned, unlike NumPy's
        by_taps = np.ascontiguousarray(in_place := arranged(by_weights))
        by_values = np.zeros(len(inputs.values) * source.needs_gradient, np.float32)
        into = gradient, by_taps.ravel(), by_values
        if size <= 4 * STEP:
            products.backward_narrow(*work, *into, width_for(size))
        else:
            common = _product(-means.T, gradient) if centred else _NONE
            products.backward_wide(*work, *into, common)
        if by_taps is not in_place:
            in_place[...] = by_taps
        if source.needs_gradient:
            products.scatter(inputs, by_values, source.gradient)
        if centred:
            by_means = -_product(gradient, summed.T)
            vector_kernels.average_backward(*averaging, by_means, source.gradient)
        return by_weights, vector_kernels.add_up(gradient)

    tape.record(output := FeatureMap(vectors, ids), backward, weight, bias)
    return output
