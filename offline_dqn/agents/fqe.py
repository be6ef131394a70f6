"""Fitted Q evaluation (Le et al. 2019): DQN's update, towards a fixed policy's next action."""

from typing import ClassVar

import torch
from pydantic import ConfigDict
from torch import Tensor

from offline_dqn.agents.dqn import DQN
from offline_dqn.agents.networks import Network, QNetwork
from offline_dqn.data.sampler import Batch
from offline_dqn.settings import Architecture


class FQE(DQN):
    model_config = ConfigDict(arbitrary_types_allowed=True)
    masks_actions: ClassVar[bool] = True
    policy: Network

    def build_network(self, architecture: Architecture, num_actions: int) -> QNetwork:
        """It starts at 0, since a random offset fades only by one discount with each sync."""
        network = QNetwork(architecture, num_actions)
        for layer in filter(None, (network.output, network.value)):
            for weight in layer.parameters():
                torch.nn.init.zeros_(weight)
        return network

    @torch.no_grad()
    def next_actions(
        self, network: QNetwork, batch: Batch, next_q: Tensor, next_features: Tensor | None
    ) -> Tensor:
        return self.policy.decide_among(batch.next_observations, batch.legal).preferences.argmax(1)
