"""Behaviour cloning: predict the logged action."""

from typing import ClassVar

from torch import Tensor, nn

from offline_dqn.agents.algorithm import Algorithm, Loss
from offline_dqn.agents.encoders import build_encoder
from offline_dqn.agents.losses import imitation
from offline_dqn.agents.networks import Decision, Network
from offline_dqn.agents.target import Target
from offline_dqn.data.sampler import Batch
from offline_dqn.settings import Architecture


class Imitator(Network):
    def __init__(self, architecture: Architecture, num_actions: int) -> None:
        super().__init__()
        self.encoder = build_encoder(
            architecture.network, dueling=False, centred=architecture.centre_small
        )
        self.logits = nn.Linear(self.encoder.width, num_actions)

    def forward(self, stacks: Tensor) -> Tensor:
        return self.logits(self.encoder(stacks))

    def decide(self, stacks: Tensor) -> Decision:
        return Decision(self(stacks))


class BC(Algorithm):
    scalar_only: ClassVar[str] = "behaviour cloning learns no values, so it has no value head"

    def build_network(self, architecture: Architecture, num_actions: int) -> Imitator:
        return Imitator(architecture, num_actions)

    def loss(self, network: Imitator, target: Target, batch: Batch) -> Loss:
        return Loss(imitation(network(batch.observations), batch.actions))
