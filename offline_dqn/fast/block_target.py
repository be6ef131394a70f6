"""A target network is frozen between syncs, so it can pass over a block of batches at once."""

from functools import cached_property
from typing import Any

from torch import Tensor

from offline_dqn.agents.networks import Network
from offline_dqn.agents.target import Target
from offline_dqn.data.sampler import Batch

BLOCK_SAMPLES = 256
"""Samples drawn at once. On fixed data, blocks lie where they do however `advance` is called."""


class _Part(Batch):
    block: Batch
    place: slice

    @cached_property
    def observations(self) -> Tensor:
        return self.block.observations[self.place]

    @cached_property
    def next_observations(self) -> Tensor:
        return self.block.next_observations[self.place]

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name not in ("block", "place")}


def parts_of(block: Batch, batches: list[Batch]) -> list[Batch]:
    """Those batches, with their frames decoded for the whole block: a GPU's time goes by calls."""
    parts: list[Batch] = []
    for index, batch in enumerate(batches):
        size = len(batch.rows)
        parts.append(part := _Part(**vars(batch)))
        vars(part).update(block=block, place=slice(index * size, (index + 1) * size))
    return parts


class BlockTarget(Target):
    def __init__(self, online: Network) -> None:
        super().__init__(online)
        self._block: Batch | None = None
        self._batches: list[Batch] = []
        self.passes: dict[str, Tensor] = {}
        """The outputs for each field of the block that has been asked for."""

    def expect(self, block: Batch, batches: list[Batch]) -> None:
        """`batches` are the parts of `block`, and are used up before the next sync."""
        self._block, self._batches, self.passes = block, batches, {}

    def next_outputs(self, batch: Batch) -> Tensor:
        return self._outputs(batch, "next_observations")

    def outputs(self, batch: Batch) -> Tensor:
        return self._outputs(batch, "observations")

    def _outputs(self, batch: Batch, field: str) -> Tensor:
        index = next((i for i, known in enumerate(self._batches) if known is batch), None)
        if index is None:
            return self.network(getattr(batch, field))
        if field not in self.passes:
            self.passes[field] = self.network(getattr(self._block, field))
        return self.passes[field].narrow(0, index * len(batch.rows), len(batch.rows))
