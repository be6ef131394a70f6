"""Which rows a batch takes: uniformly from a fixed set, or in proportion to changing weights."""

from typing import Protocol

import torch
from torch import Tensor

_FAN_OUT = 32
_MIN_PRIORITY = 1e-6


class RowChoice(Protocol):
    def draw(self, count: int) -> Tensor: ...


class UniformRows:
    def __init__(self, rows: Tensor, generator: torch.Generator | None = None) -> None:
        self._rows, self._generator = rows, generator

    def draw(self, count: int) -> Tensor:
        picks = torch.randint(
            len(self._rows), (count,), device=self._rows.device, generator=self._generator
        )
        return self._rows[picks].long()


class MixedRows:
    """Each row comes from `second` with probability `share`, and otherwise from `first`."""

    def __init__(
        self,
        first: RowChoice,
        second: RowChoice,
        share: float,
        generator: torch.Generator | None = None,
    ) -> None:
        self._first, self._second, self._share, self._generator = first, second, share, generator

    def draw(self, count: int) -> Tensor:
        first, second = self._first.draw(count), self._second.draw(count)
        chance = torch.rand(count, device=first.device, generator=self._generator)
        return torch.where(chance < self._share, second, first)


class WeightedRows:
    """A sum tree in tensors, so that drawing and reweighing never leave the device.

    A row weighs its priority to the power `exponent` (Schaul et al. 2016), or nothing until it is
    admitted. With exponent 0 the admitted rows are equally likely.
    """

    def __init__(
        self,
        size: int,
        exponent: float,
        device: torch.device,
        generator: torch.Generator | None = None,
    ) -> None:
        self.exponent, self._generator = exponent, generator
        self._heaviest = torch.ones((), dtype=torch.float64, device=device)
        self._levels: list[Tensor] = []  # leaves first; a node is a row of its children's weights
        while not self._levels or size > 1:
            size = -(-size // _FAN_OUT)
            self._levels.append(torch.zeros(size, _FAN_OUT, dtype=torch.float64, device=device))

    def tensors(self) -> list[Tensor]:
        return [self._heaviest, *self._levels]

    def load(self, tensors: list[Tensor]) -> None:
        for tensor, saved in zip(self.tensors(), tensors, strict=True):
            tensor.copy_(saved)

    def admit(self, rows: Tensor, admitted: Tensor) -> None:
        """Give the `admitted` among `rows` the largest weight so far, and the others none."""
        self._assign(rows, admitted * self._heaviest)

    def admit_only(self, rows: Tensor) -> None:
        """`admit` in bulk, for a tree that is still empty."""
        self._levels[0].view(-1)[rows] = self._heaviest
        for children, parents in zip(self._levels, self._levels[1:], strict=False):
            parents.view(-1)[: len(children)] = children.sum(1)

    def prioritise(self, rows: Tensor, errors: Tensor) -> None:
        weights = errors.double().abs().clamp(min=_MIN_PRIORITY) ** self.exponent
        self._heaviest.copy_(torch.maximum(self._heaviest, weights.max()))
        self._assign(rows, weights)

    def draw(self, count: int) -> Tensor:
        root = self._levels[-1]
        target = root.sum() * torch.rand(
            count, 1, dtype=root.dtype, device=root.device, generator=self._generator
        )
        nodes = torch.zeros(count, dtype=torch.long, device=root.device)
        for level in reversed(self._levels):
            weights = level[nodes]
            ends = weights.cumsum(1)
            # Rounding must not carry the target past the last child that has weight.
            target = torch.minimum(target.clamp(min=0), ends[:, -1:] * (1 - 1e-12))
            child = (ends <= target).sum(1, keepdim=True).clamp(max=_FAN_OUT - 1)
            target = target - (ends - weights).gather(1, child)
            nodes = nodes * _FAN_OUT + child[:, 0]
        return nodes

    def importance(self, rows: Tensor, exponent: Tensor) -> Tensor:
        """Weights that undo the bias of prioritised draws, scaled so that the largest is 1."""
        weights = self._levels[0].view(-1)[rows]
        return ((weights.min() / weights) ** exponent).float()

    def _assign(self, nodes: Tensor, weights: Tensor) -> None:
        for level in self._levels:
            level.view(-1)[nodes] = weights
            nodes = nodes // _FAN_OUT
            weights = level[nodes].sum(1)
