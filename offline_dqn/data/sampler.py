"""From rows of one or more `Memory` objects to batches of n-step transitions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numba
import numpy as np
import torch
from torch import Tensor

from offline_dqn.data.memory import GAME_OVER, STEP, Memory
from offline_dqn.envs.protocol import FRAME_SIZE
from offline_dqn.errors import UserError


@dataclass(frozen=True)
class Batch:
    """Transitions whose TD target is `rewards + discounts * value(next_observations)`.

    Frames and the rarer fields are gathered when first read, so an algorithm pays for what it uses.
    """

    sampler: "Sampler"
    rows: Tensor
    next_rows: Tensor
    actions: Tensor
    rewards: Tensor
    """The discounted sum of up to n clipped rewards."""
    discounts: Tensor
    """Gamma to the power of the steps taken; 0 after a game over."""

    @cached_property
    def observations(self) -> Tensor:
        """uint8 (B, 4, 84, 84), oldest frame first."""
        return self.sampler.stacks(self.rows)

    @cached_property
    def next_observations(self) -> Tensor:
        return self.sampler.stacks(self.next_rows)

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
        """The discounted clipped rewards from here to the logged episode's end. Offline only."""
        return self.sampler.returns_to_go[self.rows]

    def split(self, size: int) -> list["Batch"]:
        columns = (self.rows, self.next_rows, self.actions, self.rewards, self.discounts)
        pieces = zip(*(column.split(size) for column in columns), strict=True)
        return [Batch(self.sampler, *piece) for piece in pieces]


class Sampler:
    """Rows are numbered through the memories in order."""

    def __init__(
        self, memories: list[Memory], n_step: int, gamma: float, shift_pixels: int = 0
    ) -> None:
        self.memories = memories
        self.device = memories[0].device
        self.first_rows = list(accumulate(map(len, memories), initial=0))
        self._gamma, self._shift_pixels = gamma, shift_pixels
        self._ahead = torch.arange(n_step, device=self.device)
        self._powers = (gamma ** torch.arange(n_step + 1.0).double()).float().to(self.device)

    def batch(self, rows: Tensor) -> Batch:
        """The transitions that start in `rows`, each cut off at its episode's end."""
        kinds = self.gather(rows, lambda memory, at: memory.kinds[memory.after(at, self._ahead)])
        in_episode = (kinds != STEP).cumsum(1) == 0
        steps = in_episode.sum(1)
        next_rows = rows + self.gather(rows, lambda memory, at: memory.shifted(at, steps) - at)
        rewards = self.gather(
            rows, lambda memory, at: memory.rewards[memory.after(at, self._ahead)]
        )
        game_over = self.gather(next_rows, lambda memory, at: memory.kinds[at]) == GAME_OVER
        return Batch(
            self,
            rows,
            next_rows,
            actions=self.gather(rows, lambda memory, at: memory.actions[at]).long(),
            rewards=(rewards.clamp(-1, 1) * in_episode * self._powers[:-1]).sum(1),
            discounts=self._powers[steps] * ~game_over,
        )

    def stacks(self, rows: Tensor) -> Tensor:
        stacks = self.gather(rows, Memory.stacks)
        return random_shift(stacks, self._shift_pixels) if self._shift_pixels else stacks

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

    @cached_property
    def returns_to_go(self) -> Tensor:
        if any(memory.is_ring for memory in self.memories):
            raise UserError("returns_to_go needs finished episodes, so it is not there online")
        returns = [
            discounted_returns(
                m.rewards.cpu().numpy(), (m.kinds == STEP).cpu().numpy(), self._gamma
            )
            for m in self.memories
        ]
        return torch.from_numpy(np.concatenate(returns)).to(self.device)


@numba.njit(cache=True)
def discounted_returns(rewards: np.ndarray, in_episode: np.ndarray, gamma: float) -> np.ndarray:
    """Each row's discounted sum of clipped rewards, up to the next row that is in no episode."""
    returns = np.empty(len(rewards), np.float32)
    total = 0.0
    for row in range(len(rewards) - 1, -1, -1):
        total = min(max(rewards[row], -1.0), 1.0) + gamma * total if in_episode[row] else 0.0
        returns[row] = total
    return returns


def random_shift(stacks: Tensor, pixels: int) -> Tensor:
    """DrQ's augmentation (Kostrikov et al. 2021): move each stack, repeating its edge pixels."""
    offsets = torch.randint(-pixels, pixels + 1, (2, len(stacks), 1), device=stacks.device)
    ys, xs = (torch.arange(FRAME_SIZE, device=stacks.device) + offsets).clamp(0, FRAME_SIZE - 1)
    moved = stacks.gather(2, ys[:, None, :, None].expand_as(stacks))
    return moved.gather(3, xs[:, None, None, :].expand_as(stacks))
