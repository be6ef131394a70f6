"""From stacks of frames to a feature vector."""

import torch
from torch import Tensor, nn

from offline_dqn.agents import windows
from offline_dqn.agents.layers import IntoReLU, runs_eagerly_on_cpu
from offline_dqn.envs.protocol import FRAME_SIZE, STACK

_NOISY = 0.6
"""Above this share of distinct cells, dense convolution is the faster."""


class ConvEncoder(nn.Module):
    """Convolutions given as (channels, kernel, stride), then one hidden layer."""

    def __init__(
        self, layers: list[tuple[int, int, int]], width: int, layer_norm: bool, centred: bool
    ) -> None:
        super().__init__()
        self.width, self._centred = width, centred

        def activation(channels: int) -> nn.Module:
            # Normalises each position's channels alone, so equal windows keep equal outputs.
            norm = [nn.LayerNorm(channels)] if layer_norm else []
            return nn.Sequential(*norm, nn.ReLU(inplace=True))

        self.convs, self.activations = nn.ModuleList(), nn.ModuleList()
        depth, side = STACK, FRAME_SIZE
        for channels, kernel, stride in layers:
            self.convs.append(nn.Conv2d(depth, channels, kernel, stride))
            self.activations.append(activation(channels))
            depth, side = channels, (side - kernel) // stride + 1
        self.convs.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.hidden = nn.Sequential(IntoReLU(side * side * depth, width), activation(width))

    def forward(self, stacks: Tensor) -> Tensor:
        features = self._convolve(stacks)
        if self._centred:
            # Most positions show plain background. Left in, it swamps the few that matter, and
            # offline learning stalls for thousands of updates.
            features = features - features.mean(1, keepdim=True)
        return self.hidden(features.flatten(1))

    def _convolve(self, stacks: Tensor) -> Tensor:
        """(batch, positions, channels)."""
        if runs_eagerly_on_cpu(stacks) and stacks.dtype == torch.uint8:
            cells = windows.cells(stacks)
            if len(cells.vectors) <= _NOISY * cells.ids.size:
                return self._convolve_distinct(cells)
        return self._convolve_dense(stacks)

    def _convolve_distinct(self, features: windows.FeatureMap) -> Tensor:
        for depth, (conv, activation) in enumerate(zip(self.convs, self.activations, strict=True)):
            assert isinstance(conv, nn.Conv2d)
            vectors, ids = (windows.convolve if depth else windows.convolve_cells)(features, conv)
            features = windows.FeatureMap(activation(vectors), ids)
        return features.dense()

    def _convolve_dense(self, stacks: Tensor) -> Tensor:
        features = stacks.permute(0, 2, 3, 1).contiguous() / 255
        for conv, activation in zip(self.convs, self.activations, strict=True):
            features = activation(conv(features.permute(0, 3, 1, 2)).permute(0, 2, 3, 1))
        return features.flatten(1, 2)


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.first(features.relu()).relu_())


class ImpalaEncoder(nn.Module):
    """The ResNet of Espeholt et al. (2018), with Dopamine's hidden layer of 512 units."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.stages = nn.Sequential()
        for depth, channels in ((STACK, 16), (16, 32), (32, 32)):
            conv, pool = nn.Conv2d(depth, channels, 3, padding=1), nn.MaxPool2d(3, 2, padding=1)
            self.stages.append(nn.Sequential(conv, pool, _Residual(channels), _Residual(channels)))
        self.stages.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.hidden = IntoReLU(11 * 11 * 32, width)

    def forward(self, stacks: Tensor) -> Tensor:
        features = self.stages(stacks.contiguous(memory_format=torch.channels_last) / 255).relu()
        return self.hidden(features.permute(0, 2, 3, 1).flatten(1)).relu_()


def build_encoder(name: str, dueling: bool, centred: bool = False) -> ConvEncoder | ImpalaEncoder:
    if name == "small":
        return ConvEncoder([(16, 8, 4), (32, 4, 2)], 256, layer_norm=True, centred=centred)
    width = 1024 if dueling else 512  # Wang et al. (2016) give each dueling stream its own 512
    if name == "impala":
        return ImpalaEncoder(width)
    return ConvEncoder([(32, 8, 4), (64, 4, 2), (64, 3, 1)], width, layer_norm=False, centred=False)
