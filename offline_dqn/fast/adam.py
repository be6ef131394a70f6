"""Adam on a CPU, in one pass over each weight whatever its layout."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from offline_dqn.fast.lanes import kernel


def accelerate_optimizer(optimizer: torch.optim.Optimizer) -> None:
    """Give plain Adam on a CPU a faster step, in place. Its state dict is unchanged."""
    groups = optimizer.param_groups
    if type(optimizer) is torch.optim.Adam and all(
        not (group["weight_decay"] or group["amsgrad"] or group["maximize"])
        and all(each.is_cpu and each.dtype == torch.float32 for each in group["params"])
        for group in groups
    ):
        optimizer.__class__ = _FastAdam


def _flat(tensor: Tensor) -> np.ndarray:
    """A weight, its gradient and its averages have one layout, so they line up in memory order."""
    return tensor.detach().numpy().ravel("K")


class _FastAdam(torch.optim.Adam):
    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            for weight in group["params"]:
                weight.grad = None

    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            constants = float(group["lr"]), *map(float, group["betas"]), group["eps"]
            for weight in group["params"]:
                if (gradient := weight.grad) is None:
                    continue
                if not (state := self.state[weight]):
                    mean, square = torch.zeros_like(weight), torch.zeros_like(weight)
                    state |= {"step": torch.zeros(()), "exp_avg": mean, "exp_avg_sq": square}
                arrays = map(_flat, (weight, gradient, state["exp_avg"], state["exp_avg_sq"]))
                _step(*arrays, state["step"].numpy(), *constants)


@kernel
def _step(
    weights: np.ndarray,
    gradients: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    step: np.ndarray,
    rate: float,
    beta1: float,
    beta2: float,
    eps: float,
) -> None:
    step[()] += 1
    correction = np.sqrt(1 - beta2 ** float(step[()]))
    size = np.float32(rate * correction / (1 - beta1 ** float(step[()])))
    floor, new_mean, new_square = (
        np.float32(eps * correction),
        np.float32(1 - beta1),
        np.float32(1 - beta2),
    )
    for index in range(len(weights)):
        gradient = gradients[index]
        mean = means[index] + new_mean * (gradient - means[index])
        square = squares[index] + new_square * (gradient * gradient - squares[index])
        means[index], squares[index] = mean, square
        weights[index] -= size * mean / (np.sqrt(square) + floor)
