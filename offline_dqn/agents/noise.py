"""Noisy networks (Fortunato et al. 2018): linear layers whose weights carry learned noise."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from offline_dqn.agents.layers import OutputLinear

_INITIAL_SIGMA = 0.5


class NoisyLinear(nn.Module):
    """Factorised Gaussian noise, drawn anew for each pass in training. Evaluation has none."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        means = nn.Linear(inputs, outputs)  # uniform within 1/√inputs, as the paper has them
        self.weight, self.bias = means.weight, means.bias
        sigma = _INITIAL_SIGMA / math.sqrt(inputs)
        self.weight_sigma = nn.Parameter(torch.full_like(self.weight, sigma))
        self.bias_sigma = nn.Parameter(torch.full_like(self.bias, sigma))
        self.held: tuple[Tensor, ...] | None = None

    def draw(self, generator: torch.Generator | None = None) -> tuple[Tensor, ...]:
        """A factor for each output, and one for each input."""
        device = generator.device if generator else self.weight.device
        normal = torch.randn(sum(self.weight.shape), generator=generator, device=device)
        return (normal.sign() * normal.abs().sqrt()).to(self.weight).split(list(self.weight.shape))

    def forward(self, features: Tensor) -> Tensor:
        means = functional.linear(features, self.weight, self.bias)
        noise = self.held or (self.draw() if self.training else None)
        if noise is None:
            return means
        by_output, by_input = noise
        spread = functional.linear(features * by_input, self.weight_sigma, self.bias_sigma)
        return means + by_output * spread


def add_noise(module: nn.Module) -> None:
    """Make the last linear layer in `module` a noisy one. What comes before it only perceives."""
    linear = nn.Linear | OutputLinear
    name, layer = [each for each in module.named_modules() if isinstance(each[1], linear)][-1]
    outputs = len(layer.bias)
    module.set_submodule(name, NoisyLinear(layer.weight.numel() // outputs, outputs))


def noisy_layers(network: nn.Module) -> list[NoisyLinear]:
    return [layer for layer in network.modules() if isinstance(layer, NoisyLinear)]


def resample_noise(network: nn.Module, generator: torch.Generator) -> None:
    """For exploring: `network` keeps this noise, in evaluation too, until the next call."""
    for layer in noisy_layers(network):
        layer.held = layer.draw(generator)
