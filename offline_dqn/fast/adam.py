"""Adam on a CPU, in one pass over each weight whatever its layout."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from offline_dqn.fast.lanes import kernel
from offline_dqn.fast.tape import array


def accelerate_optimizer(optimizer: torch.optim.Optimizer) -> None:
    """Give plain Adam on a CPU a faster step, in place. Its state dict is unchanged."""
    group, *others = optimizer.param_groups
    if (
        type(optimizer) is torch.optim.Adam
        and not (others or group["weight_decay"] or group["amsgrad"] or group["maximize"])
        and all(each.is_cpu and each.dtype == torch.float32 for each in group["params"])
    ):
        optimizer.__class__, vars(optimizer)["_views"] = FastAdam, {}


class FastAdam(torch.optim.Adam):
    _views: dict[int, tuple[Any, ...]]

    def zero_grad(self, set_to_none: bool = True) -> None:
        for weight in self.param_groups[0]["params"]:
            weight.grad = None

    def step(self, closure: Any = None) -> Any:
        weights = [each for each in self.param_groups[0]["params"] if each.grad is not None]
        self.apply(weights, [array(weight.grad) for weight in weights])

    def apply(self, weights: list[Tensor], gradients: list[np.ndarray]) -> None:
        """A weight, its gradient and its averages have one layout, so they line up in memory."""
        (group,) = self.param_groups
        constants = float(group["lr"]), *map(float, group["betas"]), group["eps"]
        for weight, gradient in zip(weights, gradients, strict=True):
            _step(
                gradient.ravel("K"), *self._views.get(id(weight)) or self._view(weight), *constants
            )

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._views = {}

    def _view(self, weight: Tensor) -> tuple[np.ndarray, ...]:
        if not (state := self.state[weight]):
            mean, square = torch.zeros_like(weight), torch.zeros_like(weight)
            state |= {"step": torch.zeros(()), "exp_avg": mean, "exp_avg_sq": square}
        tensors = weight, state["exp_avg"], state["exp_avg_sq"], state["step"]
        self._views[id(weight)] = tuple(array(tensor).ravel("K") for tensor in tensors)
        return self._views[id(weight)]


@kernel
def _step(
    gradients: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    step: np.ndarray,
    rate: float,
    beta1: float,
    beta2: float,
    eps: float,
) -> None:
    step[0] += 1
    correction = np.sqrt(1 - beta2 ** float(step[0]))
    size = np.float32(rate * correction / (1 - beta1 ** float(step[0])))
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
