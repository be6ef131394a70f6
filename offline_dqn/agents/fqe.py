"""Fitted Q evaluation (Le et al. 2019): DQN's update, towards a fixed policy's next action."""

import torch
from pydantic import ConfigDict
from torch import Tensor

from offline_dqn.agents.dqn import DQN
from offline_dqn.agents.networks import Network, QNetwork
from offline_dqn.data.sampler import Batch


class FQE(DQN):
    model_config = ConfigDict(arbitrary_types_allowed=True)
    policy: Network

    @torch.no_grad()
    def next_actions(
        self, network: QNetwork, batch: Batch, next_q: Tensor, next_features: Tensor | None
    ) -> Tensor:
        return self.policy.decide(batch.next_observations).preferences.argmax(1)
