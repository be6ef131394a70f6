"""Linear layers on either side of the hidden ReLU. On a CPU they skip its silent units.

The samples of an Atari batch look alike, so many hidden units are 0 for all of them. Such a unit
adds nothing to the outputs and passes no gradient back, so leaving it out changes no result.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_WORTH_SKIPPING = 0.7
"""Above this share of active units, picking them out costs more than it saves."""
_WIDE = 200


def runs_eagerly_on_cpu(tensor: Tensor) -> bool:
    """Whether shapes may depend on values, which rules out GPU graphs and ONNX export."""
    return tensor.is_cpu and not torch.compiler.is_compiling()


def _active_columns(values: Tensor) -> Tensor | None:
    active = (values.detach() != 0).any(0).nonzero()[:, 0]
    return active if len(active) <= _WORTH_SKIPPING * values.shape[1] else None


class IntoReLU(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if runs_eagerly_on_cpu(input) and torch.is_grad_enabled():
            return _SkipSilentBackward.apply(input, self.weight, self.bias)
        return super().forward(input)


class _SkipSilentBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return functional.linear(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (inputs, weight), (gradient,) = ctx.saved_tensors, gradients
        active = _active_columns(gradient)
        if active is None:
            return gradient @ weight, gradient.t() @ inputs, gradient.sum(0)
        part = gradient.index_select(1, active)
        by_weight = torch.zeros_like(weight).index_add_(0, active, part.t() @ inputs)
        return part @ weight.index_select(0, active), by_weight, gradient.sum(0)


class OutOfReLU(nn.Module):
    """Its weights are stored (in, out), so that a unit's are side by side."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        initial = nn.Linear(inputs, outputs)
        self.weight = nn.Parameter(initial.weight.detach().t().contiguous())
        self.bias = initial.bias

    def forward(self, features: Tensor) -> Tensor:
        weight: Tensor = self.weight
        if len(self.bias) >= _WIDE and runs_eagerly_on_cpu(features):
            active = _active_columns(features)
            if active is not None:
                features, weight = features.index_select(1, active), weight.index_select(0, active)
        return torch.addmm(self.bias, features, weight)
