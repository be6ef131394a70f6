"""The quantile head on a CPU: its loss with no tensor of pairs, and only the outputs that count."""

import numpy as np
import torch
from torch import Tensor

from offline_dqn.fast.lanes import vectorised
from offline_dqn.fast.tape import array


def quantile_huber(quantiles: Tensor, targets: Tensor, levels: Tensor) -> Tensor:
    arrays = (
        array(each.contiguous()) for each in (quantiles, targets, levels.expand_as(quantiles))
    )
    losses, slopes = map(torch.from_numpy, losses_and_slopes(*arrays))
    return (losses + slopes * (quantiles - quantiles.detach())).sum(1)


@vectorised
def losses_and_slopes(
    quantiles: np.ndarray, targets: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    losses, slopes = np.zeros_like(quantiles), np.zeros_like(quantiles)
    one, half, share = np.float32(1), np.float32(0.5), np.float32(1 / targets.shape[1])
    for sample in range(len(quantiles)):
        for target in targets[sample]:
            for index in range(quantiles.shape[1]):
                error, level = quantiles[sample, index] - target, levels[sample, index]
                clipped = one if error > one else -one if error < -one else error
                slope = share * clipped * (one - level if error > 0 else level)
                losses[sample, index] += slope * (error - half * clipped)
                slopes[sample, index] += slope
    return losses, slopes


@vectorised
def means_and_logged(
    features: np.ndarray, weights: np.ndarray, actions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From `weights` (features, actions, N): their means (actions, features), which give Q, and
    each sample's quantiles of its logged action. `features` are before their ReLU."""
    count, choices, size = weights.shape
    means = np.empty((choices, count), np.float32)
    logged = np.zeros((len(features), size), np.float32)
    for row in range(count):
        for action in range(choices):
            total = np.float32(0)
            for index in range(size):
                total += weights[row, action, index]
            means[action, row] = total / size
        for sample in range(len(features)):
            feature, action = features[sample, row], actions[sample]
            for index in range(0 if feature <= 0 else size):
                logged[sample, index] += feature * weights[row, action, index]
    return means, logged


@vectorised
def means_and_logged_backward(
    features: np.ndarray,
    weights: np.ndarray,
    actions: np.ndarray,
    by_means: np.ndarray,
    by_logged: np.ndarray,
    by_features: np.ndarray,
) -> np.ndarray:
    """The gradient of the weights. That of the features is added to `by_features`."""
    count, choices, size = weights.shape
    by_weights = np.empty(weights.shape, np.float32)
    for row in range(count):
        for action in range(choices):
            share = np.float32(by_means[action, row] / size)
            for index in range(size):
                by_weights[row, action, index] = share
        for sample in range(len(features)):
            feature, action, total = (
                features[sample, row],
                actions[sample],
                np.float32(0),
            )
            for index in range(size if feature > 0 else 0):
                by_weights[row, action, index] += feature * by_logged[sample, index]
                total += by_logged[sample, index] * weights[row, action, index]
            by_features[sample, row] += total
    return by_weights
