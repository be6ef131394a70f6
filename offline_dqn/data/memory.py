"""Transitions as tensors, in the one layout that online and offline learning share."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from offline_dqn.data.tiles import decode
from offline_dqn.envs.protocol import STACK

# What a row is. Each episode ends in a row that holds its final frame and no action.
STEP, GAME_OVER, CUT_SHORT = 0, 1, 2

_FRAME_TENSORS = ("tiles", "tile_ids")


@dataclass
class Memory:
    """One row a frame. Row r's successor is `r + stride`, wrapping round at the end."""

    tiles: Tensor
    tile_ids: Tensor
    actions: Tensor
    rewards: Tensor
    kinds: Tensor
    history: Tensor
    """How many earlier frames of its episode a row's stack holds: 0 to 3."""
    stride: int = 1
    is_ring: bool = False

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
        return replace(self, **moved)

    def shifted(self, rows: Tensor, steps: Tensor) -> Tensor:
        return (rows + steps * self.stride) % len(self)

    def after(self, rows: Tensor, steps: Tensor) -> Tensor:
        """(B, K): the rows that lie each of `steps` (K,) after each of `rows` (B,)."""
        return self.shifted(rows[:, None], steps)

    def stacks(self, rows: Tensor) -> Tensor:
        """uint8 (B, 4, 84, 84), oldest frame first, black before the episode's start."""
        back = torch.arange(STACK - 1, -1, -1, device=self.device)
        frame_rows = self.after(rows, -back).to(self.tiles.device)
        in_episode = (self.history[rows, None] >= back).to(self.tiles.device)
        ids = self.tile_ids[frame_rows] * in_episode[..., None]
        return decode(ids, self.tiles).to(self.device)
