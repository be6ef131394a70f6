"""Cal-QL (Nakamoto et al. 2023): CQL that pushes no value below what the log went on to earn."""

import torch
from torch import Tensor

from offline_dqn.agents.algorithm import Loss
from offline_dqn.agents.cql import CQL
from offline_dqn.agents.losses import at_actions, only_legal
from offline_dqn.agents.networks import QNetwork
from offline_dqn.data.sampler import Batch


class CalQL(CQL):
    def extend(self, loss: Loss, network: QNetwork, batch: Batch, features: Tensor) -> Loss:
        assert loss.q_values is not None and self.alpha is not None
        calibrated = torch.maximum(loss.q_values, batch.returns_to_go[:, None])
        pushed_down = only_legal(calibrated, batch.legal).logsumexp(1)
        penalty = pushed_down - at_actions(loss.q_values, batch.actions)
        return loss.plus("penalty", penalty, self.alpha)
