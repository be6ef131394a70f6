"""Faster forms of the plain modules. They have the same weights, outputs and gradients."""

from typing import TypeVar

import torch
from torch import Tensor, nn

from offline_dqn.agents.encoders import ConvEncoder
from offline_dqn.envs.protocol import ATARI_OBSERVATIONS
from offline_dqn.fast import feature_maps

Module = TypeVar("Module", bound=nn.Module)


class FastConvEncoder(ConvEncoder):
    def forward(self, observations: Tensor) -> Tensor:
        if not observations.is_cpu or torch.compiler.is_compiling():
            return super().forward(observations)
        features = feature_maps.cells(observations)
        for depth, (conv, activation) in enumerate(zip(self.convs, self.activations, strict=True)):
            step = feature_maps.convolve if depth else feature_maps.convolve_cells
            vectors, ids = step(features, conv)
            features = feature_maps.FeatureMap(activation(vectors), ids)
        dense = features.dense()
        return self.hidden((dense - dense.mean(1, keepdim=True) * self.centred).flatten(1))


def accelerate(network: Module) -> Module:
    """Give the modules of `network` their faster forms, in place. Its state dict is unchanged."""
    for module in network.modules():
        if (
            type(module) is ConvEncoder
            and module.inputs.observations == ATARI_OBSERVATIONS
            and not any(map(any, module.paddings))
        ):
            module.__class__ = FastConvEncoder
    return network
