"""CQL that backs up the softmax policy, which its penalty pushes down, and not the greedy one."""

import torch
from torch import Tensor

from offline_dqn.agents.cql import CQL
from offline_dqn.agents.networks import QNetwork
from offline_dqn.data.sampler import Batch


class SoftBackup(CQL):
    def next_actions(
        self, network: QNetwork, batch: Batch, next_q: Tensor, next_features: Tensor | None
    ) -> Tensor:
        gumbel = -torch.empty_like(next_q).exponential_().log()
        return (next_q + gumbel).argmax(1)  # a draw from softmax(Q)
