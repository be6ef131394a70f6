"""Layers that the networks share."""

import math

import torch
from torch import Tensor, nn


class OutputLinear(nn.Module):
    """`nn.Linear` with its weights stored (in, out), as policy files have them."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        initial = nn.Linear(inputs, outputs)
        self.weight = nn.Parameter(initial.weight.detach().t().contiguous())
        self.bias = initial.bias

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.linear(features, self.weight.t(), self.bias)


class Standardise(nn.Module):
    """Centres and scales the last axis, by statistics that are saved with the weights."""

    mean: Tensor
    std: Tensor

    def __init__(self, size: int, std: float) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("std", torch.full((size,), std))

    def fit(self, mean: Tensor, std: Tensor) -> None:
        """Pool the statistics (places, size) of several places. A constant input is not scaled."""
        spread = (std.square().mean(0) + mean.var(0, correction=0)).sqrt()
        self.mean.copy_(mean.mean(0))
        self.std.copy_(torch.where(spread > 1e-6, spread, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        return (inputs - self.mean) / self.std


def initialise_as_dopamine(network: nn.Module, xavier: bool) -> None:
    """Dopamine's DQN is Xavier-uniform; its other networks scale the variance by 1/√3 / fan-in."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear | OutputLinear) and layer.bias is not None:
            limit = math.sqrt(math.sqrt(3) * len(layer.bias) / layer.weight.numel())
            nn.init.zeros_(layer.bias)
            if xavier:
                nn.init.xavier_uniform_(layer.weight)
            else:
                nn.init.uniform_(layer.weight, -limit, limit)
