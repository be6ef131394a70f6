"""The network that online and offline learning share."""

from typing import NamedTuple

from torch import Tensor, nn

from offline_dqn.agents.encoders import build_encoder
from offline_dqn.agents.heads import HEADS
from offline_dqn.agents.layers import OutOfReLU
from offline_dqn.settings import Architecture


class Decision(NamedTuple):
    preferences: Tensor
    """(B, actions). The policy takes the largest."""
    q_values: Tensor | None = None


class Network(nn.Module):
    """What an algorithm trains: uint8 stacks (B, 4, 84, 84) in, a policy out."""

    def decide(self, stacks: Tensor) -> Decision:
        raise NotImplementedError


class QNetwork(Network):
    def __init__(self, architecture: Architecture, num_actions: int) -> None:
        super().__init__()
        self.num_actions = num_actions
        self.encoder = build_encoder(
            architecture.network, architecture.dueling, architecture.centre_small
        )
        self.head = HEADS[architecture.head](architecture)
        width = self.encoder.width // 2 if architecture.dueling else self.encoder.width
        self.output = OutOfReLU(width, num_actions * self.head.size)
        self.value = OutOfReLU(width, self.head.size) if architecture.dueling else None

    def forward(self, stacks: Tensor) -> Tensor:
        """The head's outputs, (B, actions, N)."""
        return self.outputs(self.encoder(stacks))

    def outputs(self, features: Tensor) -> Tensor:
        if self.value is None:
            return self.output(features).unflatten(1, (self.num_actions, -1))
        for_value, for_advantages = features.chunk(2, 1)
        advantages = self.output(for_advantages).unflatten(1, (self.num_actions, -1))
        return advantages + (self.value(for_value)[:, None] - advantages.mean(1, keepdim=True))

    def q_values(self, features: Tensor) -> Tensor:
        return self.head.q_values(self.outputs(features))

    def decide(self, stacks: Tensor) -> Decision:
        q_values = self.q_values(self.encoder(stacks))
        return Decision(q_values, q_values)
