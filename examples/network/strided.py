"""An encoder for Atari's stacks: three strided convolutions and a hidden layer."""

from torch import Tensor, nn


class Strided(nn.Module):
    def __init__(self, observation_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for inputs, outputs in ((observation_shape[0], 16), (16, 32), (32, 32)):
            self.layers.extend([nn.Conv2d(inputs, outputs, 4, stride=2), nn.ReLU()])
        self.layers.extend([nn.Flatten(), nn.LazyLinear(256), nn.ReLU()])

    def forward(self, observations: Tensor) -> Tensor:
        return self.layers(observations / 255)
