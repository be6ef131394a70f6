"""Munchausen DQN (Vieillard et al. 2020): a soft target, plus the log-policy as a bonus."""

from typing import ClassVar

import torch
from pydantic import PositiveFloat

from offline_dqn.agents.algorithm import Algorithm, Loss
from offline_dqn.agents.losses import at_actions, huber, only_legal
from offline_dqn.agents.networks import QNetwork
from offline_dqn.agents.target import Target
from offline_dqn.data.sampler import Batch


class Munchausen(Algorithm):
    scalar_only: ClassVar[str] = "its target is one number"
    masks_actions: ClassVar[bool] = True  # so it can learn several games at once

    # These fields are its algo.* settings.
    temperature: PositiveFloat
    scale: float

    def loss(self, network: QNetwork, target: Target, batch: Batch) -> Loss:
        # Outputs are (batch, actions, 1). The target network's are computed in bulk.
        q_values = network(batch.observations)[..., 0]
        frozen_q = only_legal(target.outputs(batch)[..., 0], batch.legal)
        next_q = only_legal(target.next_outputs(batch)[..., 0], batch.legal)

        log_policy = self.temperature * torch.log_softmax(frozen_q / self.temperature, 1)
        bonus = self.scale * at_actions(log_policy, batch.actions).clamp(min=-1)
        next_value = self.temperature * torch.logsumexp(next_q / self.temperature, 1)
        targets = batch.rewards + bonus + batch.discounts * next_value

        chosen = at_actions(q_values, batch.actions)
        return Loss(
            per_sample=huber(chosen, targets),
            td_errors=targets - chosen,
            q_values=q_values,
            metrics={"bonus": bonus},
        )
