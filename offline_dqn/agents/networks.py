"""The network that online and offline learning share, and its frozen copy."""

import copy
from typing import NamedTuple

import torch
from torch import Tensor, nn

from offline_dqn.agents.encoders import build_encoder
from offline_dqn.agents.heads import HEADS
from offline_dqn.data.sampler import Batch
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
        self.encoder = build_encoder(architecture.network, architecture.dueling)
        self.head = HEADS[architecture.head](architecture)
        width = self.encoder.width // 2 if architecture.dueling else self.encoder.width
        self.output = nn.Linear(width, num_actions * self.head.size)
        self.value = nn.Linear(width, self.head.size) if architecture.dueling else None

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


class Target:
    """The target network."""

    def __init__(self, online: Network) -> None:
        self.network = copy.deepcopy(online).requires_grad_(False).eval()
        self._online = online
        self._computed: dict[str, tuple[Batch, Tensor]] = {}

    def next_outputs(self, batch: Batch) -> Tensor:
        """`network(batch.next_observations)`, from one pass over all the batches drawn with it."""
        return self._in_bulk(batch, "next_observations")

    def outputs(self, batch: Batch) -> Tensor:
        """`network(batch.observations)`, likewise."""
        return self._in_bulk(batch, "observations")

    def _in_bulk(self, batch: Batch, field: str) -> Tensor:
        block, part = batch.part_of or (batch, slice(None))
        if field not in self._computed or self._computed[field][0] is not block:
            self._computed[field] = block, self.network(getattr(block, field))
        return self._computed[field][1][part]

    @torch.no_grad()
    def follow(self, tau: float = 1.0) -> None:
        """Move a share `tau` of the way to the online network."""
        self._computed.clear()
        torch._foreach_lerp_(list(self.network.parameters()), list(self._online.parameters()), tau)
        for frozen, online in zip(self.network.buffers(), self._online.buffers(), strict=True):
            frozen.copy_(online)
