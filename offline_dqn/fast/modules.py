"""Faster forms of the plain modules. They have the same weights, outputs and gradients."""

from typing import Any

import torch
from torch import Tensor, nn

from offline_dqn.agents import losses
from offline_dqn.agents.encoders import ConvEncoder, ImpalaEncoder, Pixels, Residual
from offline_dqn.agents.heads import Quantiles
from offline_dqn.agents.noise import NoisyLinear
from offline_dqn.envs.protocol import ATARI_OBSERVATIONS
from offline_dqn.fast import feature_maps as maps
from offline_dqn.fast.feature_maps import FeatureMap
from offline_dqn.fast.quantiles import quantile_huber
from offline_dqn.fast.tape import Tape, as_tensor

_NOISY = 0.6
"""Above this share of distinct cells, dense convolution is the faster."""


def _suits_kernels(inputs: Tensor, dtype: torch.dtype) -> bool:
    """They check no bounds or types, and cannot be traced."""
    as_written = not (torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling())
    return as_written and inputs.is_cpu and inputs.dtype == dtype and inputs.numel() > 0


class OnScreens:
    """An encoder of Atari stacks that runs on a tape."""

    def forward(self: Any, observations: Tensor) -> Tensor:
        if (source := self.repeating(observations)) is None:
            return super().forward(observations)  # type: ignore[misc]
        tape = Tape()
        if type(self._hidden()[0]) is nn.Linear:
            return as_tensor(tape, self.taped(tape, source)).relu()
        features, centred = self._convolve(tape, source)
        dense = as_tensor(tape, maps.spread_out(tape, features)).relu()
        dense = dense.view(len(observations), -1, dense.shape[1])
        return self.hidden((dense - dense.mean(1, True) if centred else dense).flatten(1)).relu()

    def repeating(self: Any, observations: Tensor) -> FeatureMap | None:
        """The screens as a feature map, unless they are better left to torch."""
        is_atari = observations.shape[1:] == ATARI_OBSERVATIONS.shape
        in_floats = self._hidden()[0].weight.dtype == torch.float32
        if not (is_atari and in_floats and _suits_kernels(observations, torch.uint8)):
            return None
        source = self._source(observations)
        return source if len(source.vectors) <= _NOISY * source.ids.size else None

    def taped(self: Any, tape: Tape, source: FeatureMap) -> FeatureMap:
        """The features before their ReLU."""
        features, centred = self._convolve(tape, source)
        hidden, norm = self._hidden()
        return _normed(tape, maps.linear(tape, features, hidden, centred), norm)


def _normed(tape: Tape, features: FeatureMap, norm: nn.Module | None) -> FeatureMap:
    return maps.layer_norm(tape, features, norm) if isinstance(norm, nn.LayerNorm) else features


class _FastConvEncoder(OnScreens, ConvEncoder):
    def _hidden(self: Any) -> tuple[nn.Module, nn.Module]:
        hidden, (norm, *_) = self.hidden
        return hidden, norm

    def _source(self, observations: Tensor) -> FeatureMap:
        padding = self.paddings[0]
        return maps.cells(
            nn.functional.pad(observations, padding) if any(padding) else observations
        )

    def _convolve(self: Any, tape: Tape, features: FeatureMap) -> tuple[FeatureMap, bool]:
        layers = zip(self.convs, self.paddings, self.activations, strict=True)
        for depth, (conv, padding, (norm, *_)) in enumerate(layers):
            if depth:
                features = maps.convolve(tape, features, conv, padding)
            else:
                features = maps.convolve_cells(tape, features, conv)
            features = _normed(tape, features, norm)
        return features, self.centred


class _FastImpalaEncoder(OnScreens, ImpalaEncoder):
    def _hidden(self) -> tuple[nn.Module, Any]:
        return self.hidden, None

    def _source(self, observations: Tensor) -> FeatureMap:
        return maps.pixels(observations)

    def _convolve(self: Any, tape: Tape, features: FeatureMap) -> tuple[FeatureMap, bool]:
        padding = (1, 1, 1, 1)
        for depth, (conv, _, *blocks) in enumerate(self.stages):
            features = maps.convolve(tape, features, conv, padding, rectified=not depth)
            features = maps.max_pool(tape, features)
            for block in blocks:
                inner = maps.convolve(tape, features, block.first, padding)
                features = maps.plus(
                    tape, features, maps.convolve(tape, inner, block.second, padding)
                )
        return features, False


class _FastQuantiles(Quantiles):
    def td_loss(
        self, chosen: Tensor, following: Tensor, rewards: Tensor, discounts: Tensor
    ) -> Tensor:
        if not _suits_kernels(chosen, torch.float32):
            return super().td_loss(chosen, following, rewards, discounts)
        targets = losses.td_target(rewards, discounts, following)
        return quantile_huber(chosen, targets, losses.midpoints(chosen.shape[1], chosen))


_FASTER = {ConvEncoder: _FastConvEncoder, ImpalaEncoder: _FastImpalaEncoder}
_KNOWN_PARTS = {
    *(nn.Conv2d, nn.Linear, nn.LayerNorm, nn.ReLU, nn.MaxPool2d, nn.Sequential, nn.ModuleList),
    *(Pixels, Residual, NoisyLinear),
}


def _is_as_built(encoder: Any) -> bool:
    """The kernels do not call the layers, so they would miss what a user puts among them."""
    parts = list(encoder.modules())[1:]
    return (
        encoder.inputs.observations == ATARI_OBSERVATIONS
        and all(type(part) in _KNOWN_PARTS for part in parts)
        and not any(part._forward_hooks or part._forward_pre_hooks for part in parts)
        and all(part.out_features in (256, 512, 1024) for part in parts if type(part) is nn.Linear)
        and all(part.out_channels in (16, 32, 64) for part in parts if type(part) is nn.Conv2d)
    )


def _store_outputs_last(layer: Any, *order: int) -> None:
    """Lay the weight out with its axes in this order. Its shape and values stay."""
    arranged = layer.weight.data.permute(order).contiguous()
    layer.weight.data = arranged.movedim(tuple(range(len(order))), order)


def accelerate[Module: nn.Module](network: Module) -> Module:
    """Give the modules of `network` their faster forms, in place. Its state dict is unchanged."""
    if not all(weight.is_cpu for weight in network.parameters()):
        return network
    for module in network.modules():
        if type(module) in _FASTER and _is_as_built(module):
            module.__class__ = _FASTER[type(module)]
            for layer in module.modules():
                if type(layer) is nn.Conv2d:
                    _store_outputs_last(layer, 2, 3, 1, 0)
                elif type(layer) is nn.Linear:
                    _store_outputs_last(layer, 1, 0)
        elif type(module) is Quantiles:
            module.__class__ = _FastQuantiles
    return network
