"""Logged episodes for training loops of your own."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Dataset

from offline_dqn.data.memory import GAME_OVER, Memory
from offline_dqn.data.row_choice import UniformRows
from offline_dqn.data.sampler import Batch, Sampler
from offline_dqn.data.sequences import Sequences
from offline_dqn.errors import UserError

Item = dict[str, Tensor]


class _RowDataset(Dataset[Item]):
    """An item for each of some rows. Workers map the same cached frames, however they start."""

    def __init__(self, open_memory: Callable[[], Memory], rows: Tensor) -> None:
        self._open_memory, self._rows = open_memory, rows.numpy()

    @cached_property
    def _memory(self) -> Memory:
        return self._open_memory()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_memory"}

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Item:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: list[int]) -> list[Item]:
        rows = torch.from_numpy(self._rows[[int(index) for index in indices]]).long()
        fields, memory = self._read(rows), self._memory
        if memory.tasks is not None and memory.legal is not None:
            tasks = memory.tasks[rows].long()
            fields |= {"tasks": tasks.unbind(), "legal": memory.legal[tasks].unbind()}
        return [dict(zip(fields, item, strict=True)) for item in zip(*fields.values(), strict=True)]

    def _read(self, rows: Tensor) -> dict[str, Any]:
        """For each field, a tensor for each row."""
        raise NotImplementedError


class TransitionDataset(_RowDataset):
    def __init__(
        self, open_memory: Callable[[], Memory], rows: Tensor, n_step: int, gamma: float
    ) -> None:
        _check_returns(n_step, gamma)
        super().__init__(open_memory, rows)
        self._n_step, self._gamma = n_step, gamma
        self._memory = open_memory()

    def _read(self, rows: Tensor) -> dict[str, Any]:
        memory = self._memory
        batch = Sampler([memory], self._n_step, self._gamma).batch(rows)
        return {
            "observations": batch.observations,
            "actions": batch.actions,
            "rewards": batch.rewards,
            "next_observations": batch.next_observations,
            "discounts": batch.discounts,
            "terminals": memory.kinds[batch.next_rows] == GAME_OVER,
            "raw_rewards": memory.rewards[rows],
        }


class SequenceDataset(_RowDataset):
    def __init__(self, open_memory: Callable[[], Memory], length: int) -> None:
        _check_count("length", length)
        self._memory, self._length = open_memory(), length
        self._memory.returns(1.0, raw=True)  # once, before any worker forks
        super().__init__(open_memory, self._memory.logged_steps().nonzero()[:, 0].int())

    def _read(self, rows: Tensor) -> dict[str, Any]:
        windows = Sequences(self._memory, rows, self._length)
        names = ("observations", "actions", "rewards", "returns_to_go", "timesteps", "mask")
        return {name: getattr(windows, name) for name in names}


def endless_batches(
    memory: Memory, rows: Tensor, batch_size: int, n_step: int, gamma: float, seed: int
) -> Iterator[Batch]:
    _check_count("batch_size", batch_size)
    _check_returns(n_step, gamma)
    sampler, generator = Sampler([memory], n_step, gamma), torch.Generator(memory.device)
    choice = UniformRows(rows.to(memory.device), generator.manual_seed(seed))
    return iter(lambda: sampler.batch(choice.draw(batch_size)), None)


def _check_returns(n_step: int, gamma: float) -> None:
    _check_count("n_step", n_step)
    if not 0 <= gamma <= 1:
        raise UserError(f"gamma must be from 0 to 1, not {gamma}")


def _check_count(name: str, value: int) -> None:
    if value < 1 or value != int(value):
        raise UserError(f"{name} must be a whole number of at least 1, not {value}")
