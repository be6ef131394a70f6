"""Windows of consecutive steps, for sequence models."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from offline_dqn.data.memory import Memory
from offline_dqn.data.shifts import image_axes, shift_images


class Sequences:
    """The `length` steps that end at each of `rows`, oldest first. Every field is (B, length, ...).

    A window never reaches into an earlier episode. It is then shorter, and zeros follow it, where
    `mask` is false: causal attention needs no further mask. Rewards are raw.
    """

    def __init__(
        self, memory: Memory, rows: Tensor, length: int, offsets: Tensor | None = None
    ) -> None:
        self._memory, self._offsets = memory, offsets
        returns = memory.returns(1.0, raw=True)
        earlier = memory.history[rows, None].clamp(max=length - 1)
        places = torch.arange(length, device=rows.device)
        self.mask = places <= earlier
        # Padding repeats the last row, so that it costs `encode` nothing.
        self.rows = rows[:, None] + (places - earlier).clamp(max=0)
        self.actions = memory.actions[self.rows].long() * self.mask
        self.rewards = memory.rewards[self.rows] * self.mask
        self.returns_to_go = returns[self.rows] * self.mask
        """The undiscounted sum of rewards from each step to its logged episode's end."""
        self.timesteps = memory.history[self.rows].long() * self.mask

    @cached_property
    def observations(self) -> Tensor:
        memory, tiling = self._memory, self._memory.tiling
        ids = memory.stack_tile_ids(self.rows.flatten())
        frames = tiling.decode(ids * self.mask.view(-1, 1, 1).to(ids.device), memory.tiles)
        stacks = frames.view(*self.rows.shape, *tiling.observations.shape).to(memory.device)
        if self._offsets is None:
            return stacks
        return shift_images(stacks, self._offsets, image_axes(tiling.observations))

    def encode(self, encoder: Callable[[Tensor], Tensor]) -> Tensor:
        """`encoder`'s features (B, length, features) of the observations; zeros in the padding.

        On a CPU, a step that several windows share is encoded once. A GPU's graph needs shapes
        that do not depend on the draw, and shifted windows share nothing.
        """
        if self.rows.is_cpu and self._offsets is None:
            distinct, places = self.rows.unique(return_inverse=True)
            features = encoder(self._memory.stacks(distinct)).index_select(0, places.flatten())
        else:
            features = encoder(self.observations.flatten(0, 1))
        return features.unflatten(0, self.rows.shape) * self.mask[..., None]
