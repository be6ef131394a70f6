"""`losses.quantile_huber` on a CPU, with its gradient from the same pass and no tensor of pairs."""

import numba
import numpy as np
import torch
from torch import Tensor

from offline_dqn.fast.tape import array


def quantile_huber(quantiles: Tensor, targets: Tensor, levels: Tensor) -> Tensor:
    arrays = (
        array(each.contiguous()) for each in (quantiles, targets, levels.expand_as(quantiles))
    )
    losses, slopes = map(torch.from_numpy, _losses_and_slopes(*arrays))
    return losses + (slopes * (quantiles - quantiles.detach())).sum(1)


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _losses_and_slopes(
    quantiles: np.ndarray, targets: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    losses, slopes = np.zeros_like(quantiles), np.zeros_like(quantiles)
    one, half, share = np.float32(1), np.float32(0.5), np.float32(1 / targets.shape[1])
    for sample in range(len(quantiles)):
        for target in targets[sample]:
            for index in range(quantiles.shape[1]):
                error, level = quantiles[sample, index] - target, levels[sample, index]
                clipped = one if error > one else -one if error < -one else error
                slope = clipped * (one - level if error > 0 else level)
                losses[sample, index] += slope * (error - half * clipped)
                slopes[sample, index] += slope
    return losses.sum(1) * share, slopes * share
