"""Transitions as tensors, in the one layout that online and offline learning share."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numba
import numpy as np
import torch
from torch import Tensor

from offline_dqn.data.tiles import Tiling
from offline_dqn.errors import UserError

# What a row is. Each episode ends in a row that holds its final frame and no action.
STEP, GAME_OVER, CUT_SHORT = 0, 1, 2

_FRAME_TENSORS = ("tiles", "tile_ids")


@dataclass(eq=False)
class Memory:
    """One row a frame. Row r's successor is `r + stride`, wrapping round at the end."""

    tiles: Tensor
    tile_ids: Tensor
    actions: Tensor
    rewards: Tensor
    kinds: Tensor
    history: Tensor
    """How many frames of its episode came before a row. A ring counts only as far as a stack."""
    tiling: Tiling
    clips_rewards: bool
    stride: int = 1
    is_ring: bool = False
    frames: Tensor | None = None
    """Each row's place in `tile_ids`, where that holds other episodes too."""
    tasks: Tensor | None = None
    """Each row's game, where there are several."""
    legal: Tensor | None = None
    """bool (tasks, actions), likewise."""
    returns_to_go: Tensor | None = None
    """A ring's own discounted returns, filled in as its episodes end."""
    source: "Memory | None" = None
    """The memory that this one is a copy of, so that nothing is read back from a device."""
    _returns: dict[tuple[float, bool], Tensor] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.kinds)

    @property
    def device(self) -> torch.device:
        return self.kinds.device

    @property
    def streams_from_host(self) -> bool:
        return self.tiles.device != self.device

    @property
    def frame_bytes(self) -> int:
        return self.tiles.nbytes + self.tile_ids.nbytes

    def tensors(self) -> dict[str, Tensor]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}

    def to(self, device: torch.device, frames_too: bool = True) -> Self:
        moved: dict[str, Any] = {
            name: tensor.to(device)
            for name, tensor in self.tensors().items()
            if frames_too or name not in _FRAME_TENSORS
        }
        return replace(self, **moved, source=self.source or self)

    def compacted(self) -> Self:
        """A copy that holds only the frames and tiles of its own rows."""
        if self.frames is None:
            return self
        ids = self.tile_ids.numpy()[self.frames.numpy()]
        used = np.zeros(len(self.tiles), bool)
        used[0] = used[ids] = True
        renumbered = used.cumsum(dtype=np.int32) - 1
        tiles, tile_ids = map(torch.from_numpy, (self.tiles.numpy()[used], renumbered[ids]))
        return replace(self, tiles=tiles, tile_ids=tile_ids, frames=None, source=self)

    def shifted(self, rows: Tensor, steps: Tensor) -> Tensor:
        return (rows + steps * self.stride) % len(self)

    def after(self, rows: Tensor, steps: Tensor) -> Tensor:
        """(B, K): the rows that lie each of `steps` (K,) after each of `rows` (B,)."""
        return self.shifted(rows[:, None], steps)

    def stack_tile_ids(self, rows: Tensor) -> Tensor:
        """(B, stack, tiles a frame), oldest frame first, blank before the episode's start."""
        stack = self.tiling.observations.stack
        back = torch.arange(1 - stack, 1, device=self.device)
        frames = self.after(rows, back)
        if self.frames is not None:
            frames = self.frames[frames]
        in_episode = (self.history[rows, None] + back >= 0).to(self.tiles.device)
        ids = self.tile_ids.index_select(0, frames.flatten().to(self.tiles.device))
        return ids.view(*frames.shape, self.tiling.per_frame) * in_episode[..., None]

    def stacks(self, rows: Tensor) -> Tensor:
        """The observations in `rows`, as a network gets them."""
        frames = self.tiling.decode(self.stack_tile_ids(rows), self.tiles)
        return frames.view(-1, *self.tiling.observations.shape).to(self.device)

    def logged_steps(self) -> Tensor:
        """Which rows of a fixed memory have an action, even one whose next frame is unknown."""
        return self.history.roll(-1) > 0

    def returns(self, gamma: float, raw: bool = False) -> Tensor:
        """Each row's return to go: over the rewards that learners see, or over all as logged."""
        if self.is_ring:
            if raw or self.returns_to_go is None:
                raise UserError("returns to go need finished episodes, so there are none online")
            return self.returns_to_go
        if (gamma, raw) not in self._returns:
            host, clip = self.source or self, self.clips_rewards and not raw
            counted = host.logged_steps() if raw else host.kinds == STEP
            returns = discounted_returns(host.rewards.numpy(), counted.numpy(), gamma, clip)
            self._returns[gamma, raw] = torch.from_numpy(returns).to(self.device)
        return self._returns[gamma, raw]


@numba.njit(cache=True)
def discounted_returns(
    rewards: np.ndarray, in_episode: np.ndarray, gamma: float, clip: bool = True
) -> np.ndarray:
    """Each row's discounted sum of rewards, up to the next row that is in no episode."""
    returns = np.empty(len(rewards), np.float32)
    total, limit = 0.0, 1.0 if clip else np.inf
    for row in range(len(rewards) - 1, -1, -1):
        total = min(max(rewards[row], -limit), limit) + gamma * total if in_episode[row] else 0.0
        returns[row] = total
    return returns
