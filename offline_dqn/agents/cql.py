"""Conservative Q-learning (Kumar et al. 2020): DQN, and a penalty on actions not in the log."""

from typing import Self

from offline_dqn.agents.algorithm import Loss
from offline_dqn.agents.dqn import DQN
from offline_dqn.agents.heads import HEADS
from offline_dqn.agents.losses import conservative_penalty
from offline_dqn.agents.networks import QNetwork, Target
from offline_dqn.data.sampler import Batch
from offline_dqn.settings import Architecture, NonNegative


class CQL(DQN):
    alpha: NonNegative | None = None

    def adapted_to(self, architecture: Architecture) -> Self:
        if self.alpha is not None:
            return self
        return self.model_copy(update={"alpha": HEADS[architecture.head].default_alpha})

    def loss(self, network: QNetwork, target: Target, batch: Batch) -> Loss:
        td = super().loss(network, target, batch)
        assert td.q_values is not None and self.alpha is not None
        return td.plus("penalty", conservative_penalty(td.q_values, batch.actions), self.alpha)
