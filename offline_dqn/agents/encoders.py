"""From a batch of observations, as stored, to feature vectors."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from offline_dqn.agents.layers import Standardise
from offline_dqn.envs.environment import Observations
from offline_dqn.envs.protocol import ATARI_OBSERVATIONS
from offline_dqn.errors import UserError

_SMALLEST_SCREEN = 36
"""The side that the Nature layers reduce to one position. A smaller image is a grid of symbols."""
_MOST_POSITIONS = 512


class Layer(NamedTuple):
    channels: int
    kernel: int
    stride: int


_SMALL = [Layer(16, 8, 4), Layer(32, 4, 2)]
_NATURE = [Layer(32, 8, 4), Layer(64, 4, 2), Layer(64, 3, 1)]


def _channels_last(batch: Tensor, observations: Observations) -> Tensor:
    """Images as (B, height, width, channels). Stacked frames count as channels."""
    shape = observations.frame_shape
    frames = batch.reshape(-1, observations.stack, *shape)
    if len(shape) == 3 and shape[2] <= shape[0]:  # the shorter end holds the colours
        frames = frames.movedim(4, 2)
    return frames.flatten(1, -3).permute(0, 2, 3, 1)


def _image_shape(observations: Observations) -> torch.Size:
    return _channels_last(torch.empty(observations.shape), observations).shape[1:]


def is_screen(observations: Observations) -> bool:
    """Screens are divided by 255. All else is standardised, and needs `fit_inputs`."""
    is_image = len(observations.frame_shape) in (2, 3) and observations.dtype == "uint8"
    return is_image and min(_image_shape(observations)[:2]) >= _SMALLEST_SCREEN


class Pixels(nn.Module):
    """Images as floats, (B, height, width, channels)."""

    def __init__(self, observations: Observations) -> None:
        super().__init__()
        self.observations, self.shape = observations, _image_shape(observations)
        scale = 255.0 if observations.dtype == "uint8" else 1.0
        self.standardise = None if is_screen(observations) else Standardise(self.shape[2], scale)

    def fit(self, mean: Tensor, std: Tensor) -> None:
        if self.standardise:
            images = (_channels_last(each, self.observations) for each in (mean, std))
            self.standardise.fit(*(image.flatten(0, 2) for image in images))

    def forward(self, batch: Tensor) -> Tensor:
        images = _channels_last(batch, self.observations).contiguous()
        return self.standardise(images) if self.standardise else images / 255


class Vectors(Standardise):
    def __init__(self, observations: Observations) -> None:
        scale = 255.0 if observations.dtype == "uint8" else 1.0
        super().__init__(math.prod(observations.shape), scale)

    def fit(self, mean: Tensor, std: Tensor) -> None:
        super().fit(mean.reshape(1, -1), std.reshape(1, -1))

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs.reshape(-1, len(self.mean)))


def fit_inputs(network: nn.Module, mean: Tensor, std: Tensor) -> None:
    """Standardise the encoders' inputs by these statistics, each shaped as one observation."""
    for module in network.modules():
        if isinstance(module, Pixels | Vectors):
            module.fit(torch.as_tensor(mean), torch.as_tensor(std))


def _activation(channels: int, layer_norm: bool) -> nn.Sequential:
    return nn.Sequential(*[nn.LayerNorm(channels)] * layer_norm, nn.ReLU(inplace=True))


def same_padding(size: int, layer: Layer) -> tuple[int, int]:
    """TensorFlow's: the output has size / stride places, and an odd pixel goes at the end."""
    total = max(layer.kernel - (size % layer.stride or layer.stride), 0)
    return total // 2, total - total // 2


class ConvEncoder(nn.Module):
    """Convolutions, then one hidden layer. Layer norm is over each position's channels."""

    def __init__(
        self,
        observations: Observations,
        layers: list[Layer],
        width: int,
        layer_norm: bool = False,
        centred: bool = False,
        padded: bool = False,
    ) -> None:
        super().__init__()
        self.width, self.centred = width, centred
        self.inputs = Pixels(observations)
        self.convs, self.activations = nn.ModuleList(), nn.ModuleList()
        self.paddings: list[tuple[int, ...]] = []  # left, right, top, bottom
        *sides, depth = self.inputs.shape
        for layer in layers:
            pads = [same_padding(side, layer) if padded else (0, 0) for side in sides]
            sides = [
                (side + sum(pad) - layer.kernel) // layer.stride + 1
                for side, pad in zip(sides, pads, strict=True)
            ]
            self.paddings.append((*pads[1], *pads[0]))
            self.convs.append(nn.Conv2d(depth, *layer))
            self.activations.append(_activation(layer.channels, layer_norm))
            depth = layer.channels
        self.convs.to(memory_format=torch.channels_last)
        hidden = nn.Linear(math.prod(sides) * depth, width)
        self.hidden = nn.Sequential(hidden, _activation(width, layer_norm))

    def forward(self, observations: Tensor) -> Tensor:
        features = self.inputs(observations)
        for padding, conv, activation in zip(
            self.paddings, self.convs, self.activations, strict=True
        ):
            maps = features.permute(0, 3, 1, 2)
            maps = conv(functional.pad(maps, padding) if any(padding) else maps)
            features = activation(maps.permute(0, 2, 3, 1))
        if self.centred:
            # Most positions show plain background. Left in, it swamps the few that matter, and
            # offline learning stalls for thousands of updates.
            features = features - features.mean((1, 2), keepdim=True)
        return self.hidden(features.flatten(1))


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.first(features.relu()).relu_())


class ImpalaEncoder(nn.Module):
    """The ResNet of Espeholt et al. (2018), with Dopamine's hidden layer of 512 units."""

    def __init__(self, observations: Observations, width: int) -> None:
        super().__init__()
        self.width, self.inputs = width, Pixels(observations)
        *sides, first = self.inputs.shape
        self.stages = nn.Sequential()
        for depth, channels in ((first, 16), (16, 32), (32, 32)):
            conv, pool = nn.Conv2d(depth, channels, 3, padding=1), nn.MaxPool2d(3, 2, padding=1)
            self.stages.append(nn.Sequential(conv, pool, Residual(channels), Residual(channels)))
        self.stages.to(memory_format=torch.channels_last)
        self.hidden = nn.Linear(math.prod(math.ceil(side / 8) for side in sides) * 32, width)

    def forward(self, observations: Tensor) -> Tensor:
        features = self.stages(self.inputs(observations).permute(0, 3, 1, 2)).relu()
        return self.hidden(features.permute(0, 2, 3, 1).flatten(1)).relu_()


class MLPEncoder(nn.Sequential):
    """Two hidden layers on standardised inputs."""

    def __init__(self, observations: Observations, width: int) -> None:
        super().__init__(Vectors(observations))
        self.width = width
        for inputs in (math.prod(observations.shape), width):
            self.extend([nn.Linear(inputs, width), _activation(width, layer_norm=True)])


def _small(observations: Observations, centred: bool) -> ConvEncoder:
    """The Atari layers, with gentler ones for a grid and further ones for a large image."""
    *sides, _ = _image_shape(observations)
    is_grid = min(sides) < _SMALLEST_SCREEN
    layers = [Layer(16, 3, 1), Layer(32, 3, 1)] if is_grid else list(_SMALL)
    while math.prod(sides) > _MOST_POSITIONS * math.prod(each.stride**2 for each in layers):
        layers.append(Layer(32, 4, 2))
    padded = is_grid or len(layers) > len(_SMALL)
    centred = centred and math.prod(sides) > 1
    return ConvEncoder(observations, layers, 256, layer_norm=True, centred=centred, padded=padded)


def build_encoder(
    name: str, dueling: bool, centred: bool = False, observations: Observations = ATARI_OBSERVATIONS
) -> ConvEncoder | ImpalaEncoder | MLPEncoder:
    """`name` is small, nature, dopamine or impala. On vectors, small is an MLP."""
    is_image = len(observations.frame_shape) in (2, 3)
    if name == "small":
        return _small(observations, centred) if is_image else MLPEncoder(observations, 256)
    if not is_image or (
        name == "nature" and min(_image_shape(observations)[:2]) < _SMALLEST_SCREEN
    ):
        size = f" of at least {_SMALLEST_SCREEN} pixels a side" * (name == "nature")
        raise UserError(
            f"network={name} needs images{size}, but these observations have shape "
            f"{observations.shape}; set network=small"
        )
    width = 1024 if dueling else 512  # Wang et al. (2016) give each dueling stream its own 512
    if name == "impala":
        return ImpalaEncoder(observations, width)
    return ConvEncoder(observations, _NATURE, width, padded=name == "dopamine")
