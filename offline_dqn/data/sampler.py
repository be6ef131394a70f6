"""From rows of a `Memory`, or of a ring and a fixed one, to batches of n-step transitions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from operator import itemgetter
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from offline_dqn.data.memory import GAME_OVER, STEP, Memory
from offline_dqn.data.sequences import Sequences
from offline_dqn.data.shifts import image_axes, shift_images
from offline_dqn.data.tiles import runs_on_host
from offline_dqn.errors import UserError

_GATHERED = ("observations", "next_observations", "next_actions", "returns_to_go", "tasks", "legal")


@dataclass(frozen=True, eq=False)
class Batch:
    """Transitions whose TD target is `rewards + discounts * value(next_observations)`.

    Frames and the rarer fields are gathered when first read, so an algorithm pays for what it uses.
    """

    sampler: "Sampler"
    rows: Tensor
    next_rows: Tensor
    actions: Tensor
    rewards: Tensor
    """The discounted sum of up to n rewards, clipped if the environment says so."""
    discounts: Tensor
    """Gamma to the power of the steps taken; 0 after a game over."""
    shifts: Tensor | None = None
    """(B, 2, 2): the offset (y, x) of each observation and next observation."""

    @cached_property
    def observations(self) -> Tensor:
        """For Atari, uint8 (B, 4, 84, 84), oldest frame first."""
        return self.sampler.stacks(self.rows, self._offsets(0))

    @cached_property
    def next_observations(self) -> Tensor:
        return self.sampler.stacks(self.next_rows, self._offsets(1))

    @cached_property
    def next_actions(self) -> Tensor:
        """The action logged at `next_observations`; 0 where `has_next_action` is false."""
        actions = self.sampler.gather(self.next_rows, lambda memory, rows: memory.actions[rows])
        return actions.long() * self.has_next_action

    @cached_property
    def has_next_action(self) -> Tensor:
        return self.sampler.gather(self.next_rows, lambda memory, rows: memory.kinds[rows]) == STEP

    @cached_property
    def returns_to_go(self) -> Tensor:
        """The discounted rewards, as in `rewards`, from here to the logged episode's end."""
        gamma = self.sampler.gamma
        return self.sampler.gather(self.rows, lambda memory, rows: memory.returns(gamma)[rows])

    @cached_property
    def tasks(self) -> Tensor:
        """Each row's game, as an index into the data's `environments`."""
        tasks = self.sampler.memories[0].tasks
        return torch.zeros_like(self.actions) if tasks is None else tasks[self.rows].long()

    @cached_property
    def legal(self) -> Tensor | None:
        """bool (B, actions): those of each row's game. None where there is only one."""
        legal = self.sampler.memories[0].legal
        return None if legal is None else legal[self.tasks]

    def sequence(self, length: int) -> Sequences:
        """The window of up to `length` steps that ends at each row."""
        if "sampler" not in vars(self):
            raise UserError("a moved or unpickled batch has no windows; use dataset.sequences()")
        return Sequences(self.sampler.memories[0], self.rows, length, self._offsets(0))

    def split(self, size: int) -> list["Batch"]:
        if "sampler" not in vars(self):
            parts = (slice(first, first + size) for first in range(0, len(self.rows), size))
            return [self._detached(itemgetter(part)) for part in parts]
        columns = [self.rows, self.next_rows, self.actions, self.rewards, self.discounts]
        columns += [] if self.shifts is None else [self.shifts]
        pieces = zip(*(column.split(size) for column in columns), strict=True)
        return [Batch(self.sampler, *piece) for piece in pieces]

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Self:
        """A batch with every field on `device`, and no tie to the dataset."""
        return self._detached(lambda field: field.to(device, non_blocking=non_blocking))

    def __getstate__(self) -> dict[str, Any]:
        """Its own tensors, without the dataset."""
        if "sampler" in vars(self):
            for name in _GATHERED:
                getattr(self, name)
        return {name: value for name, value in vars(self).items() if name != "sampler"}

    def __repr__(self) -> str:
        return f"Batch({len(self.rows)} transitions on {self.rows.device})"

    def _detached(self, change: Callable[[Tensor], Tensor]) -> Self:
        batch = object.__new__(type(self))
        for name, field in self.__getstate__().items():
            vars(batch)[name] = None if field is None else change(field)
        return batch

    def _offsets(self, which: int) -> Tensor | None:
        return None if self.shifts is None else self.shifts[:, which]


class Sampler:
    """Rows are numbered through the memories in order."""

    def __init__(
        self,
        memories: list[Memory],
        n_step: int,
        gamma: float,
        shift_pixels: int = 0,
        generator: torch.Generator | None = None,
    ) -> None:
        self.memories, self.gamma, self.generator = memories, gamma, generator
        self.device = memories[0].device
        self.first_rows = list(accumulate(map(len, memories), initial=0))
        self._shift_pixels = shift_pixels
        if shift_pixels:
            self._image_axes = image_axes(memories[0].tiling.observations)
        self._ahead = torch.arange(n_step, device=self.device)
        self._powers = (gamma ** torch.arange(n_step + 1.0).double()).float().to(self.device)

    def __len__(self) -> int:
        return self.first_rows[-1]

    def batch(self, rows: Tensor) -> Batch:
        """The transitions that start in `rows`, each cut off at its episode's end."""
        kinds = self.gather(rows, lambda memory, at: memory.kinds[memory.after(at, self._ahead)])
        in_episode = (kinds != STEP).cumsum(1) == 0
        steps = in_episode.sum(1)
        next_rows = rows + self.gather(rows, lambda memory, at: memory.shifted(at, steps) - at)
        rewards = self.gather(
            rows, lambda memory, at: memory.rewards[memory.after(at, self._ahead)]
        )
        if self.memories[0].clips_rewards:
            rewards = rewards.clamp(-1, 1)
        game_over = self.gather(next_rows, lambda memory, at: memory.kinds[at]) == GAME_OVER
        shifts = None
        if most := self._shift_pixels:
            shifts = torch.randint(
                -most, most + 1, (len(rows), 2, 2), device=self.device, generator=self.generator
            )
        return Batch(
            self,
            rows,
            next_rows,
            actions=self.gather(rows, lambda memory, at: memory.actions[at]).long(),
            rewards=(rewards * in_episode * self._powers[:-1]).sum(1),
            discounts=self._powers[steps] * ~game_over,
            shifts=shifts,
        )

    def stacks(self, rows: Tensor, offsets: Tensor | None = None) -> Tensor:
        if len(self.memories) > 1 and runs_on_host(rows):
            stacks = self._own_stacks(rows)
        else:
            stacks = self.gather(rows, Memory.stacks)
        return stacks if offsets is None else shift_images(stacks, offsets, self._image_axes)

    def gather(self, rows: Tensor, read: Callable[[Memory, Tensor], Tensor]) -> Tensor:
        """`read` each row from its own memory, in shapes that do not depend on the rows."""
        if len(self.memories) == 1:
            return read(self.memories[0], rows)
        values = None
        for memory, first in zip(self.memories, self.first_rows, strict=False):
            found = read(memory, (rows - first).clamp(0, len(memory) - 1))
            mine = (rows >= first).view(-1, *[1] * (found.ndim - 1))
            values = found if values is None else torch.where(mine, found, values)
        assert values is not None
        return values

    def _own_stacks(self, rows: Tensor) -> Tensor:
        """Each row decoded from its own memory alone, where shapes may vary."""
        observations = self.memories[0].tiling.observations
        stacks = np.empty((len(rows), *observations.shape), observations.dtype)
        for memory, first in zip(self.memories, self.first_rows, strict=False):
            own = rows.numpy() - first
            if (mine := (own >= 0) & (own < len(memory))).any():
                stacks[mine] = memory.stacks(torch.from_numpy(own[mine])).numpy()
        return torch.from_numpy(stacks)
