"""The target network. It is frozen between syncs, so it can pass over many batches at once."""

import copy

import torch
from torch import Tensor

from offline_dqn.agents.networks import Network
from offline_dqn.data.sampler import Batch


class Target:
    def __init__(self, online: Network) -> None:
        self.network = copy.deepcopy(online).requires_grad_(False).eval()
        self._online = online
        self._block: Batch | None = None
        self._batches: list[Batch] = []
        self._bulk: dict[str, tuple[Tensor, ...]] = {}

    def next_outputs(self, batch: Batch) -> Tensor:
        """`network(batch.next_observations)`, from one pass over the whole block."""
        return self._outputs(batch, "next_observations")

    def outputs(self, batch: Batch) -> Tensor:
        """`network(batch.observations)`, likewise."""
        return self._outputs(batch, "observations")

    def split(self, block: Batch, size: int) -> list[Batch]:
        """The batches of `block`, which must be used up before the next sync."""
        self._block, self._batches, self._bulk = block, block.split(size), {}
        return self._batches

    @torch.no_grad()
    def follow(self, tau: float = 1.0) -> None:
        """Move a share `tau` of the way to the online network."""
        torch._foreach_lerp_(list(self.network.parameters()), list(self._online.parameters()), tau)
        for frozen, online in zip(self.network.buffers(), self._online.buffers(), strict=True):
            frozen.copy_(online)

    def _outputs(self, batch: Batch, field: str) -> Tensor:
        index = next((i for i, known in enumerate(self._batches) if known is batch), None)
        if index is None:
            return self.network(getattr(batch, field))
        if field not in self._bulk:
            self._bulk[field] = self.network(getattr(self._block, field)).split(len(batch.rows))
        return self._bulk[field][index]
