"""The episodes that a run learns from: one dataset or several, whole or in part, never copied."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from offline_dqn.errors import UserError
from offline_dqn.files import json_sha256
from offline_dqn.schema import Checked
from offline_dqn.settings import Seed, Share
from offline_dqn.storage.dataset_file import DatasetFile
from offline_dqn.storage.episode import Header

if TYPE_CHECKING:
    import torch

    from offline_dqn.data.memory import Memory

_CARD_SHARE = 0.8
"""Frames that would take more of a GPU's free memory than this stay on the host."""


class Subset(Checked):
    fraction: Share
    pick: Literal["spread", "first", "last", "best"]
    seed: Seed


@dataclass(frozen=True)
class Selection:
    datasets: list[DatasetFile]
    chosen: list[np.ndarray] | None = None
    """For each dataset, the indices of its episodes that are in; by default, all."""

    def __post_init__(self) -> None:
        first = self.datasets[0]
        for other in self.datasets[1:]:
            ours, theirs = first.header.protocol.model_dump(), other.header.protocol.model_dump()
            if differing := [key for key in ours if ours[key] != theirs[key]]:
                raise UserError(
                    f"{first.name} and {other.name} cannot be mixed: they differ in "
                    + ", ".join(differing)
                )

    @property
    def name(self) -> str:
        return "+".join(dataset.name for dataset in self.datasets)

    @property
    def header(self) -> Header:
        return self.datasets[0].header

    @property
    def content_hash(self) -> str:
        hashes = [dataset.content_hash for dataset in self.datasets]
        return hashes[0] if len(hashes) == 1 else json_sha256(hashes)

    def parts(self) -> list[tuple[DatasetFile, np.ndarray]]:
        chosen = self.chosen or [np.arange(len(dataset.starts)) for dataset in self.datasets]
        return list(zip(self.datasets, chosen, strict=True))

    @property
    def transitions(self) -> int:
        return sum(int(dataset.lengths[episodes].sum()) for dataset, episodes in self.parts())

    @property
    def behaviour_score(self) -> float | None:
        """The mean score of the episodes played to their end; None if no score is known."""
        if any(dataset.header.rewards_clipped for dataset in self.datasets):
            return None
        scores = np.concatenate([d.returns[chosen[d.whole[chosen]]] for d, chosen in self.parts()])
        return float(scores.mean()) if len(scores) else None

    def subset(self, subset: Subset) -> Self:
        """About `subset.fraction` of each dataset's transitions, in whole episodes."""
        if subset.fraction == 1:
            return self
        chosen = [_pick(dataset, episodes, subset) for dataset, episodes in self.parts()]
        for dataset, episodes in zip(self.datasets, chosen, strict=True):
            if not len(episodes):
                raise UserError(
                    f"subset.fraction={subset.fraction} of {dataset.path} is less than one of its "
                    f"{len(dataset.starts)} episodes, so the subset is empty; raise it"
                )
        return replace(self, chosen=chosen)

    def hold_out(self, fraction: float, seed: int) -> tuple[Self, Self]:
        """The episodes to learn from, and at least one a dataset, spread over it, to test on."""
        kept, held = [], []
        for dataset, episodes in self.parts():
            count = max(1, round(fraction * len(episodes)))
            if count >= len(episodes):
                raise UserError(
                    f"eval.holdout={fraction} leaves none of {dataset.path} to learn from"
                )
            held.append(np.sort(_spread(episodes, seed)[:count]))
            kept.append(np.setdiff1d(episodes, held[-1]))
        return replace(self, chosen=kept), replace(self, chosen=held)

    def rows(self, first_only: bool = False) -> "torch.Tensor":
        """The rows of `memories()` at which a transition, or only an episode, starts."""
        import torch

        rows, offset = [], 0
        for dataset, episodes in self.parts():
            usable = dataset.lengths - ~(dataset.has_final_observation | dataset.terminal)
            for episode in episodes:
                first = offset + dataset.starts[episode] + episode
                count = min(usable[episode], 1) if first_only else usable[episode]
                rows.append(np.arange(first, first + count, dtype=np.int32))
            offset += len(dataset) + len(dataset.starts)
        if offset >= 2**31:
            raise UserError(f"{self.name} is over the limit of 2 billion frames in one mixture")
        if not sum(map(len, rows)):
            raise UserError(f"{self.name} has no transition whose outcome is known")
        return torch.from_numpy(np.concatenate(rows))

    def memories(self, device: "torch.device") -> list["Memory"]:
        import torch

        from offline_dqn.data.memory_cache import load_memory

        memories = [load_memory(dataset) for dataset in self.datasets]
        if device.type == "cpu":
            return memories
        needed = sum(memory.frame_bytes for memory in memories)
        fits = needed < _CARD_SHARE * torch.cuda.mem_get_info(device)[0]
        return [memory.to(device, frames_too=fits) for memory in memories]


def _pick(dataset: DatasetFile, episodes: np.ndarray, subset: Subset) -> np.ndarray:
    if subset.pick == "best":  # a return cut short by the end of collection is not a score
        order = episodes[np.lexsort((-dataset.returns[episodes], ~dataset.whole[episodes]))]
    elif subset.pick == "spread":
        order = _spread(episodes, subset.seed)
    else:
        order = episodes if subset.pick == "first" else episodes[::-1]
    lengths = dataset.lengths[order]
    # An episode is in if most of it fits the budget.
    return np.sort(order[lengths.cumsum() - lengths / 2 <= subset.fraction * lengths.sum()])


def _spread(episodes: np.ndarray, seed: int) -> np.ndarray:
    """An order in which every beginning is spread evenly over the run: golden-ratio steps."""
    phase = np.random.default_rng(seed).random()
    return episodes[np.argsort((phase + np.arange(len(episodes)) * (5**0.5 - 1) / 2) % 1)]
