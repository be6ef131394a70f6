"""The target network: a frozen copy that follows the online one."""

import copy

import torch
from torch import Tensor

from offline_dqn.agents.networks import Network
from offline_dqn.agents.noise import noisy_layers
from offline_dqn.data.sampler import Batch


class Target:
    def __init__(self, online: Network) -> None:
        self.network = copy.deepcopy(online).requires_grad_(False).eval()
        self._online = online
        for layer in noisy_layers(self.network):  # as in Fortunato et al. (2018)
            layer.train()

    def next_outputs(self, batch: Batch) -> Tensor:
        return self.network(batch.next_observations)

    def outputs(self, batch: Batch) -> Tensor:
        return self.network(batch.observations)

    @torch.no_grad()
    def follow(self, tau: float = 1.0) -> None:
        """Move a share `tau` of the way to the online network."""
        ours, theirs = (
            tuple(weight for weight in network.parameters() if weight.is_floating_point())
            for network in (self.network, self._online)
        )
        torch._foreach_lerp_(ours, theirs, tau)
        for frozen, online in zip(self.network.buffers(), self._online.buffers(), strict=True):
            frozen.copy_(online)
