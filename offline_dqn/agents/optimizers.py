"""The optimisers of the published recipes. The learning rate is a tensor, to suit CUDA graphs."""

import copy
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from offline_dqn import settings


class CentredRMSProp(torch.optim.Optimizer):
    """TensorFlow's form, which DQN was tuned for: unlike torch's, it has eps under the root."""

    def __init__(self, weights: list[nn.Parameter], lr: Tensor, eps: float) -> None:
        super().__init__(weights, {"lr": lr, "eps": eps, "decay": 0.95})
        for weight in weights:
            self.state[weight] = {
                "mean": torch.zeros_like(weight),
                "square": torch.ones_like(weight),
            }

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if (gradient := weight.grad) is None:
                    continue
                mean, square = self.state[weight]["mean"], self.state[weight]["square"]
                mean.lerp_(gradient, 1 - group["decay"])
                square.mul_(group["decay"]).addcmul_(gradient, gradient, value=1 - group["decay"])
                scale = torch.addcmul(square, mean, mean, value=-1).add_(group["eps"]).rsqrt_()
                weight.addcmul_(gradient, scale.mul_(group["lr"]), value=-1)


def build_optimizer(
    parameters: Iterable[nn.Parameter], choice: settings.Optimizer
) -> torch.optim.Optimizer:
    weights = list(parameters)
    lr = torch.tensor(choice.lr, device=weights[0].device)
    if choice.name == "rmsprop":
        return CentredRMSProp(weights, lr, choice.eps)
    return torch.optim.Adam(weights, lr, eps=choice.eps, fused=True, capturable=lr.is_cuda)


def load_optimizer_state(optimizer: torch.optim.Optimizer, state: dict[int, Any]) -> None:
    """Copy `state` in, laid out as the weights are: fused optimisers walk both as flat memory."""
    optimizer.load_state_dict(optimizer.state_dict() | {"state": copy.deepcopy(state)})
    for weight, entries in optimizer.state.items():
        for name, value in entries.items():
            if isinstance(value, Tensor) and value.shape == weight.shape:
                entries[name] = torch.empty_like(weight, dtype=value.dtype).copy_(value)
