"""Conservative Q-learning (Kumar et al. 2020): DQN, and a penalty on actions not in the log."""

from typing import Self

from torch import Tensor

from offline_dqn.agents.algorithm import Loss
from offline_dqn.agents.dqn import DQN
from offline_dqn.agents.heads import HEADS
from offline_dqn.agents.losses import conservative_penalty
from offline_dqn.agents.networks import QNetwork
from offline_dqn.data.sampler import Batch
from offline_dqn.settings import Architecture, NonNegative


class CQL(DQN):
    alpha: NonNegative | None = None

    def adapted_to(self, architecture: Architecture) -> Self:
        alpha = HEADS[architecture.head].default_alpha if self.alpha is None else self.alpha
        return super().adapted_to(architecture).model_copy(update={"alpha": alpha})

    def extend(self, loss: Loss, network: QNetwork, batch: Batch, features: Tensor) -> Loss:
        assert loss.q_values is not None and self.alpha is not None
        return loss.plus("penalty", conservative_penalty(loss.q_values, batch.actions), self.alpha)
