"""Ways to choose among a dataset's episodes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from offline_dqn.schema import Checked
from offline_dqn.settings import Seed, Share
from offline_dqn.storage.dataset_file import DatasetFile
from offline_dqn.storage.episode import EndReason


class Subset(Checked):
    fraction: Share
    pick: Literal["spread", "first", "last", "best"]
    seed: Seed


@dataclass(frozen=True)
class EpisodeSummary:
    """What a filter sees of an episode: all but its frames."""

    game: str
    index: int
    actions: np.ndarray
    rewards: np.ndarray
    terminal: bool
    end_reason: EndReason

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def score(self) -> float:
        """The sum of its rewards as logged."""
        return float(self.rewards.sum(dtype=np.float64))


def summary(dataset: DatasetFile, index: int) -> EpisodeSummary:
    steps = slice(dataset.starts[index], dataset.starts[index] + dataset.lengths[index])
    return EpisodeSummary(
        dataset.header.protocol.name,
        int(index),
        dataset.actions[steps].copy(),
        dataset.rewards[steps].copy(),
        bool(dataset.terminal[index]),
        EndReason(dataset.end_reasons[index]),
    )


def picked(dataset: DatasetFile, episodes: np.ndarray, subset: Subset) -> np.ndarray:
    if subset.pick == "best":  # a return cut short by the end of collection is not a score
        order = episodes[np.lexsort((-dataset.returns[episodes], ~dataset.whole[episodes]))]
    elif subset.pick == "spread":
        order = spread(episodes, subset.seed)
    else:
        order = episodes if subset.pick == "first" else episodes[::-1]
    lengths = dataset.lengths[order]
    # An episode is in if most of it fits the budget.
    return np.sort(order[lengths.cumsum() - lengths / 2 <= subset.fraction * lengths.sum()])


def spread(episodes: np.ndarray, seed: int) -> np.ndarray:
    """An order in which every beginning is spread evenly over the run: golden-ratio steps."""
    phase = np.random.default_rng(seed).random()
    return episodes[np.argsort((phase + np.arange(len(episodes)) * (5**0.5 - 1) / 2) % 1)]
