"""Critic-regularised regression (Wang et al. 2020): clone the actions that the critic favours."""

from typing import ClassVar, Literal

import torch
from torch import Tensor

from offline_dqn.agents.algorithm import Algorithm, Loss
from offline_dqn.agents.losses import at_actions, imitation, only_legal
from offline_dqn.agents.networks import Decision, QNetwork
from offline_dqn.agents.target import Target
from offline_dqn.data.sampler import Batch
from offline_dqn.settings import Architecture, Positive


class CriticAndActor(QNetwork):
    def __init__(self, architecture: Architecture, num_actions: int) -> None:
        super().__init__(architecture, num_actions)
        self.logits = self.layer(num_actions)

    def forward(self, stacks: Tensor) -> Tensor:
        """(B, 2, actions): the policy's logits, and Q."""
        features = self.encoder(stacks)
        return torch.stack([self.logits(features), self.q_values(features)], 1)

    def decide(self, stacks: Tensor) -> Decision:
        return Decision(*self(stacks).unbind(1))


class CRR(Algorithm):
    scalar_only: ClassVar[str] = "CRR here bootstraps from the policy's mean Q, one number"
    masks_actions: ClassVar[bool] = True
    weighting: Literal["exp", "binary"] = "exp"
    beta: Positive = 1.0
    max_weight: Positive = 20.0

    def unused_keys(self) -> set[str]:
        return {"algo.beta", "algo.max_weight"} if self.weighting == "binary" else set()

    def build_network(self, architecture: Architecture, num_actions: int) -> CriticAndActor:
        return CriticAndActor(architecture, num_actions)

    def loss(self, network: CriticAndActor, target: Target, batch: Batch) -> Loss:
        def policy_value(logits: Tensor, q_values: Tensor) -> Tensor:
            return (only_legal(logits, batch.legal).softmax(1) * q_values).sum(1)

        logits, q_values = network(batch.observations).unbind(1)
        chosen = at_actions(q_values, batch.actions)
        following = policy_value(*target.next_outputs(batch).unbind(1))
        td_loss = network.head.td_loss(
            chosen[:, None], following[:, None], batch.rewards, batch.discounts
        )
        with torch.no_grad():
            td_errors = batch.rewards + batch.discounts * following - chosen
            advantages = chosen - policy_value(logits, q_values)
            weights = (advantages / self.beta).exp().clamp(max=self.max_weight)
            if self.weighting == "binary":
                weights = (advantages > 0).float()
        cloning = imitation(only_legal(logits, batch.legal), batch.actions)
        loss = Loss(td_loss, td_errors, only_legal(q_values, batch.legal), {"td_loss": td_loss})
        return loss.plus("actor_loss", weights * cloning)
