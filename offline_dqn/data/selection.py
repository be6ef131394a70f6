"""The episodes that a run learns from: one dataset or several, whole or in part."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from offline_dqn.data.episode_choice import EpisodeSummary, Subset, picked, spread, summary
from offline_dqn.data.mixing import check_mixable
from offline_dqn.envs.cartridge import FULL_ACTION_COUNT
from offline_dqn.envs.environment import Observations
from offline_dqn.envs.protocol import AnyEnvironment, Protocol
from offline_dqn.errors import UserError
from offline_dqn.files import json_sha256
from offline_dqn.storage.dataset_file import DatasetFile, behaviour_score
from offline_dqn.storage.episode import Episode, Header

if TYPE_CHECKING:
    import torch

    from offline_dqn.data.memory import Memory
    from offline_dqn.data.sampler import Batch
    from offline_dqn.data.torch_datasets import SequenceDataset, TransitionDataset

Part = tuple[DatasetFile, np.ndarray]
"""A dataset, and the indices of its episodes that are in."""


class Selection:
    """Datasets are kept in order of game and content, so the order given has no effect."""

    def __init__(
        self,
        datasets: Sequence["DatasetFile | Selection"],
        chosen: Sequence[np.ndarray | Sequence[int]] | None = None,
    ) -> None:
        """`chosen` has the indices of each dataset's episodes that are in; by default, all."""
        parts = [part for source in datasets for part in _parts_of(source)]
        if chosen is not None:
            pairs = zip(parts, chosen, strict=True)
            parts = [(d, _indices(d, each)) for (d, _), each in pairs if len(each)]
        elif any(isinstance(source, Selection) for source in datasets):
            parts = _united(parts)
        if not parts:
            raise UserError("no episode is left to learn from")
        self._parts = sorted(parts, key=lambda p: (p[0].header.protocol.name, p[0].content_hash))
        self.datasets = [dataset for dataset, _ in self._parts]
        check_mixable(self.datasets)

    def __len__(self) -> int:
        """The number of transitions."""
        return sum(int(dataset.lengths[episodes].sum()) for dataset, episodes in self._parts)

    def __repr__(self) -> str:
        return f"{len(self):,} transitions in {len(self.returns):,} episodes of {self.name}"

    def parts(self) -> list[Part]:
        return list(self._parts)

    @property
    def name(self) -> str:
        return "+".join(sorted(dataset.name for dataset in self.datasets))

    @property
    def header(self) -> Header:
        """The first dataset's, which speaks for all where there is one game."""
        return self.datasets[0].header

    @property
    def is_whole(self) -> bool:
        return all(len(episodes) == len(dataset.starts) for dataset, episodes in self._parts)

    @property
    def source_hash(self) -> str:
        """Of the datasets, whichever of their episodes are in."""
        return _joined([dataset.content_hash for dataset in self.datasets])

    @property
    def content_hash(self) -> str:
        """Of what is learned from. For whole datasets with raw rewards, it is `source_hash`."""
        return _joined([_part_hash(*part) for part in self._parts])

    @property
    def environments(self) -> list[AnyEnvironment]:
        """One for each task."""
        return list({d.header.protocol.name: d.header.protocol for d in self.datasets}.values())

    def per_task(self) -> list[Self]:
        """The episodes of each of `environments`, in its own action set."""
        return [
            self._with([e if d.header.protocol == task else e[:0] for d, e in self._parts])
            for task in self.environments
        ]

    @property
    def observations(self) -> Observations:
        return self.header.protocol.observations

    @property
    def num_actions(self) -> int:
        """Games are mixed in the full action set, of which each has its own part."""
        return self.header.num_actions if len(self.environments) == 1 else FULL_ACTION_COUNT

    @property
    def legal_actions(self) -> list[list[int]]:
        """For each task, where its own actions are among `num_actions`."""
        if len(self.environments) == 1:
            return [list(range(self.num_actions))]
        return [
            list(game.legal_actions) for game in self.environments if isinstance(game, Protocol)
        ]

    @property
    def returns(self) -> np.ndarray:
        """Each episode's sum of rewards as logged."""
        return np.concatenate([dataset.returns[episodes] for dataset, episodes in self._parts])

    @property
    def behaviour_score(self) -> float | None:
        """The logging policy's mean score, if it is known and there is one game."""
        return behaviour_score(self.parts()) if len(self.environments) == 1 else None

    def episodes(self) -> Iterator[Episode]:
        for dataset, episodes in self._parts:
            yield from dataset.episodes(episodes)

    def observation_statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of each entry of a frame. The latter may be 0."""
        return self._statistics

    def subset(self, fraction: float, pick: str = "spread", seed: int = 0) -> Self:
        """About `fraction` of each dataset's transitions, in whole episodes."""
        subset = Subset.check({"fraction": fraction, "pick": pick, "seed": seed}, "subset.")
        chosen = [picked(dataset, episodes, subset) for dataset, episodes in self._parts]
        for (dataset, before), episodes in zip(self._parts, chosen, strict=True):
            if not len(episodes):
                raise UserError(
                    f"subset.fraction={fraction} of {dataset.path} is less than one of its "
                    f"{len(before)} episodes, so the subset is empty; raise it"
                )
        return self._with(chosen)

    def filter(self, keep: Callable[[EpisodeSummary], bool] | np.ndarray | Sequence[bool]) -> Self:
        """The episodes for which `keep` holds: a function, or a flag for each of `returns`."""
        if callable(keep):
            keep = [bool(keep(summary(d, index))) for d, each in self._parts for index in each]
        flags, sizes = np.asarray(keep), [len(episodes) for _, episodes in self._parts]
        if flags.dtype != bool or flags.shape != (sum(sizes),):
            raise UserError(
                f"filter takes a function of an episode, or {sum(sizes)} booleans, one for each"
            )
        if not flags.any():
            raise UserError(f"the filter keeps none of the {len(flags)} episodes of {self.name}")
        pieces = np.split(flags, np.cumsum(sizes)[:-1])
        return self._with([e[piece] for (_, e), piece in zip(self._parts, pieces, strict=True)])

    def split(self, fraction: float = 0.1, seed: int = 0) -> tuple[Self, Self]:
        """Episodes to learn from, and `fraction` of each dataset's, at least one, to validate."""
        if not 0 < fraction < 1:
            raise UserError(f"the fraction to hold out must be between 0 and 1, not {fraction}")
        kept, held = [], []
        for dataset, episodes in self._parts:
            count = max(1, round(fraction * len(episodes)))
            if count >= len(episodes):
                raise UserError(
                    f"holding out {fraction} (eval.holdout) of {len(episodes)} episodes "
                    f"leaves none of {dataset.path} to learn from"
                )
            held.append(spread(episodes, seed)[:count])
            kept.append(np.setdiff1d(episodes, held[-1]))
        return self._with(kept), self._with(held)

    def transitions(self, n_step: int = 1, gamma: float = 0.99) -> "TransitionDataset":
        """A map-style torch dataset of the transitions whose outcome is known."""
        from offline_dqn.data.torch_datasets import TransitionDataset

        return TransitionDataset(self.memory, self.rows(), n_step, gamma)

    def sequences(self, length: int) -> "SequenceDataset":
        """A map-style torch dataset: for each step, up to `length` steps that end there."""
        from offline_dqn.data.torch_datasets import SequenceDataset

        return SequenceDataset(self.memory, length)

    def batches(
        self,
        batch_size: int = 32,
        n_step: int = 1,
        gamma: float = 0.99,
        seed: int = 0,
        device: "str | torch.device" = "cpu",
    ) -> Iterator["Batch"]:
        """Uniformly drawn batches of tensors, without end, for a training loop of your own."""
        from offline_dqn.data.torch_datasets import endless_batches

        return endless_batches(self.memory(device), self.rows(), batch_size, n_step, gamma, seed)

    def memory(self, device: "str | torch.device" = "cpu") -> "Memory":
        """These episodes and no others, in the order of `parts()`."""
        from offline_dqn.data.fixed_memory import fixed_memory

        tasks = self.environments
        parts = [(d, each, tasks.index(d.header.protocol)) for d, each in self._parts]
        return fixed_memory(parts, self.legal_actions, self.content_hash, device)

    def rows(self, first_only: bool = False) -> "torch.Tensor":
        """The rows of `memory()` at which a transition, or only an episode, starts."""
        import torch

        lengths = np.concatenate([d.lengths[each] for d, each in self._parts])
        known = np.concatenate([(d.has_final_observation | d.terminal)[e] for d, e in self._parts])
        counts = np.minimum(lengths - ~known, 1) if first_only else lengths - ~known
        if not counts.any():
            raise UserError(f"{self.name} has no transition whose outcome is known")
        unused = lengths + 1 - counts
        skipped = (unused.cumsum() - unused).astype(np.int32).repeat(counts)
        return torch.from_numpy(np.arange(len(skipped), dtype=np.int32) + skipped)

    def _with(self, chosen: list[np.ndarray]) -> Self:
        return type(self)(self.datasets, chosen)

    @cached_property
    def _statistics(self) -> tuple[np.ndarray, np.ndarray]:
        # Sums are taken about the first frame, so that a constant entry has no deviation at all.
        origin = next(self.episodes()).observations[0].astype(np.float64)
        sums, squares = np.zeros_like(origin), np.zeros_like(origin)
        for episode in self.episodes():
            offsets = episode.observations - origin
            sums += offsets.sum(0)
            squares += np.square(offsets).sum(0)
        mean = sums / len(self)
        deviation = np.sqrt(np.maximum(squares / len(self) - mean**2, 0))
        return (origin + mean).astype(np.float32), deviation.astype(np.float32)


def _parts_of(source: DatasetFile | Selection) -> list[Part]:
    if isinstance(source, Selection):
        return source.parts()
    if not isinstance(source, DatasetFile):
        raise UserError(f"a Selection is made of datasets; open {source!r} with load_dataset")
    return [(source, np.arange(len(source.starts)))]


def _indices(dataset: DatasetFile, chosen: np.ndarray | Sequence[int]) -> np.ndarray:
    episodes, count = np.unique(chosen), len(dataset.starts)
    if episodes.dtype.kind not in "iu" or episodes[0] < 0 or episodes[-1] >= count:
        raise UserError(f"{dataset.name} has episodes 0 to {count - 1}")
    return episodes.astype(np.int64)


def _united(parts: list[Part]) -> list[Part]:
    """Selections of one dataset become the episodes that are in any of them."""
    united: dict[str, Part] = {}
    for dataset, episodes in parts:
        _, others = united.get(dataset.content_hash, (dataset, episodes))
        united[dataset.content_hash] = dataset, np.union1d(others, episodes)
    return list(united.values())


def _part_hash(dataset: DatasetFile, episodes: np.ndarray) -> str:
    changes: dict[str, Any] = {}
    if len(episodes) < len(dataset.starts):
        changes["episodes"] = hashlib.sha256(episodes.tobytes()).hexdigest()
    if dataset.header.rewards_clipped:
        changes["rewards"] = "clipped"
    return json_sha256([dataset.content_hash, changes]) if changes else dataset.content_hash


def _joined(hashes: list[str]) -> str:
    return hashes[0] if len(hashes) == 1 else json_sha256(hashes)
