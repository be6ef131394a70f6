"""Behaviour cloning: predict the logged action."""

from typing import ClassVar

from torch import Tensor

from offline_dqn.agents.algorithm import Algorithm, Loss
from offline_dqn.agents.losses import imitation, only_legal
from offline_dqn.agents.networks import Decision, EncodingNetwork
from offline_dqn.agents.target import Target
from offline_dqn.data.sampler import Batch
from offline_dqn.settings import Architecture


class Imitator(EncodingNetwork):
    def __init__(self, architecture: Architecture, num_actions: int) -> None:
        super().__init__(architecture)
        self.logits = self.layer(num_actions)

    def forward(self, stacks: Tensor) -> Tensor:
        return self.logits(self.encoder(stacks))

    def decide(self, stacks: Tensor) -> Decision:
        return Decision(self(stacks))


class BC(Algorithm):
    scalar_only: ClassVar[str] = "behaviour cloning learns no values, so it has no value head"
    masks_actions: ClassVar[bool] = True

    def unused_keys(self) -> set[str]:
        return {"dueling", "loss", "gamma", "n_step", "target"}

    def build_network(self, architecture: Architecture, num_actions: int) -> Imitator:
        return Imitator(architecture, num_actions)

    def loss(self, network: Imitator, target: Target, batch: Batch) -> Loss:
        logits = only_legal(network(batch.observations), batch.legal)
        return Loss(imitation(logits, batch.actions))
