"""Discrete IQL (Kostrikov et al. 2022): values from logged actions only, and a weighted clone."""

from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from offline_dqn.agents.algorithm import Algorithm, Loss
from offline_dqn.agents.losses import at_actions, expectile, imitation, only_legal
from offline_dqn.agents.networks import Decision, QNetwork
from offline_dqn.agents.target import Target
from offline_dqn.data.sampler import Batch
from offline_dqn.settings import Architecture, NonNegative, Positive


class ActorCritic(QNetwork):
    def __init__(self, architecture: Architecture, num_actions: int) -> None:
        super().__init__(architecture, num_actions)
        self.state_value = self.layer(1)
        self.logits = self.layer(num_actions)

    def decide(self, stacks: Tensor) -> Decision:
        features = self.encoder(stacks)
        return Decision(self.logits(features), self.q_values(features))


class IQL(Algorithm):
    scalar_only: ClassVar[str] = "IQL bootstraps from one expectile of Q, not from a distribution"
    masks_actions: ClassVar[bool] = True
    expectile: Annotated[float, Field(gt=0, lt=1)] = 0.8
    inverse_temperature: NonNegative = 3.0
    max_weight: Positive = 100.0

    def build_network(self, architecture: Architecture, num_actions: int) -> ActorCritic:
        return ActorCritic(architecture, num_actions)

    def loss(self, network: ActorCritic, target: Target, batch: Batch) -> Loss:
        features = network.encoder(batch.observations)
        q_values = only_legal(network.q_values(features), batch.legal)
        chosen = at_actions(q_values, batch.actions)
        with torch.no_grad():
            next_value = network.state_value(network.encoder(batch.next_observations))
            td_errors = batch.rewards + batch.discounts * next_value[:, 0] - chosen
        td_loss = network.head.td_loss(chosen[:, None], next_value, batch.rewards, batch.discounts)

        frozen_q = at_actions(target.outputs(batch), batch.actions)
        advantages = (frozen_q - network.state_value(features))[:, 0]
        weights = (self.inverse_temperature * advantages.detach()).exp().clamp(max=self.max_weight)
        logits = only_legal(network.logits(features), batch.legal)
        return (
            Loss(td_loss, td_errors, q_values, {"td_loss": td_loss})
            .plus("value_loss", expectile(advantages, self.expectile))
            .plus("actor_loss", weights * imitation(logits, batch.actions))
        )
