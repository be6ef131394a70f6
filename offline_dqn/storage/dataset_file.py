"""A dataset file, opened for reading. Everything but the frames is checked and held in memory."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import h5py
import numpy as np

from offline_dqn.envs.environment import MAX_EPISODE_STEPS
from offline_dqn.errors import UserError, blaming
from offline_dqn.progress import progress_bar
from offline_dqn.storage.behaviour import cut_short, mean_score
from offline_dqn.storage.episode import EndReason, Episode
from offline_dqn.storage.hdf5 import FrameReader, member
from offline_dqn.storage.layout import FRAME_COLUMNS, ContentHash, columns, header_from
from offline_dqn.storage.limits import MAX_EPISODES, MAX_TRANSITIONS
from offline_dqn.storage.seal import Fingerprint


def behaviour_score(parts: Iterable[tuple["DatasetFile", np.ndarray]]) -> float | None:
    """The mean score behind these episodes of these datasets; None unless it is known for each."""
    scores, counts = [], []
    for dataset, episodes in parts:
        cut = cut_short(dataset.end_reasons, dataset.terminal, dataset.lengths)
        known = episodes[(dataset.whole | cut)[episodes]]
        score = mean_score(dataset.returns[known], dataset.lengths[known], ~cut[known])
        if score is None or dataset.header.rewards_clipped:
            return None
        scores.append(score)
        counts.append(len(known))
    return float(np.average(scores, weights=counts))


class DatasetFile:
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.stem
        with blaming(path), h5py.File(path) as file:
            self._stamp_when_opened = self._stamp()
            self.header = header_from(dict(file.attrs))
            self.stated_hash = str(file.attrs["content_hash"])
            """What the file says of itself, unchecked."""
            self._check_shapes(file)
            names = columns(self.header.protocol).keys() - FRAME_COLUMNS
            self._columns = {name: member(file, name)[:] for name in names}
        self.actions: np.ndarray = self._columns["actions"]
        self.rewards: np.ndarray = self._columns["rewards"]
        self.end_reasons: np.ndarray = self._columns["episodes/end_reason"]
        self.has_final_observation: np.ndarray = self._columns["episodes/has_final_observation"]
        self.emulator_seeds: np.ndarray = self._columns["episodes/emulator_seed"]
        self.start_steps: np.ndarray = self._columns["episodes/start_step"]
        stops = np.flatnonzero(self._columns["terminals"] | self._columns["timeouts"]) + 1
        self.lengths: np.ndarray = np.diff(stops, prepend=0)
        self.starts: np.ndarray = stops - self.lengths
        self.terminal: np.ndarray = self._columns["terminals"][stops - 1]
        self._check_values()

    def __str__(self) -> str:
        size = f"{len(self):,} transitions in {len(self.starts):,} episodes"
        return f"{self.path}: {self.header.protocol.name}, {size}, content hash {self.stated_hash}"

    def __len__(self) -> int:
        """The number of transitions."""
        return len(self.actions)

    @property
    def content_hash(self) -> str:
        """The hash of what the file holds now. A damaged or edited file is refused."""
        self._check_unchanged()
        if not self._fingerprint.known_intact():
            self.check_hash()
        return self.stated_hash

    def check_hash(self) -> None:
        with progress_bar("hashing", len(self), "steps", delay=2, leave=False) as bar:
            for episode in self.hashed_episodes():
                bar.update(len(episode))

    @cached_property
    def _fingerprint(self) -> Fingerprint:
        with blaming(self.path):
            return Fingerprint.of(self.path)

    @property
    def returns(self) -> np.ndarray:
        """Each episode's sum of rewards: its score, unless `header.rewards_clipped`."""
        return np.add.reduceat(self.rewards, self.starts, dtype=np.float64)

    @property
    def whole(self) -> np.ndarray:
        """Which episodes were played to their end, so that their returns are scores.

        An import's unexplained timeouts were, but for its last. A terminal that is no known game
        over ends only part of a game.
        """
        timed_out = (self.end_reasons == EndReason.UNKNOWN) & ~self.terminal
        timed_out[-1] = False
        return np.isin(self.end_reasons, (EndReason.GAME_OVER, EndReason.TIME_LIMIT)) | timed_out

    @property
    def behaviour_score(self) -> float | None:
        return behaviour_score([(self, np.arange(len(self.starts)))])

    def episodes(self, indices: Iterable[int] | None = None) -> Iterator[Episode]:
        """Read the episodes one at a time: all of them, or those at `indices`."""
        self._check_unchanged()
        with blaming(self.path), h5py.File(self.path) as file:
            frames, finals = (FrameReader(member(file, name)) for name in FRAME_COLUMNS)
            for index in range(len(self.starts)) if indices is None else indices:
                rows = slice(self.starts[index], self.starts[index] + self.lengths[index])
                has_final = self.has_final_observation[index]
                yield Episode(
                    observations=frames.read(rows.start, rows.stop),
                    actions=self.actions[rows],
                    rewards=self.rewards[rows],
                    final_observation=finals.read(index, index + 1)[0] if has_final else None,
                    terminal=bool(self.terminal[index]),
                    end_reason=EndReason(self.end_reasons[index]),
                    emulator_seed=int(self.emulator_seeds[index]),
                    start_step=int(self.start_steps[index]),
                )

    def frame_chunks(self, final: bool = False) -> Iterator[np.ndarray]:
        """All frames before an action in order, some at a time; or each episode's final one."""
        self._check_unchanged()
        with blaming(self.path), h5py.File(self.path) as file:
            yield from FrameReader(member(file, FRAME_COLUMNS[final])).chunks()

    def hashed_episodes(self) -> Iterator[Episode]:
        """Every episode; raises after the last if they do not add up to the content hash."""
        content = ContentHash(self.header.protocol)
        for name, values in self._columns.items():
            content.update(name, values)
        for episode in self.episodes():
            final = episode.final_observation
            content.update("observations", episode.observations)
            content.update(
                "episodes/final_observation",
                np.zeros_like(episode.observations[0]) if final is None else final,
            )
            yield episode
        if content.hexdigest() != self.stated_hash:
            raise self._fault(
                "its content hash does not match; it was damaged or edited. If you edited it, "
                "`python -m offline_dqn.verify dataset=FILE keep_edits=NEW.h5` makes it a dataset"
            )
        self._check_unchanged()
        self._fingerprint.note_intact()

    def _fault(self, cause: str) -> UserError:
        return UserError(f"{self.path}: {cause}")

    def _stamp(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    def _check_unchanged(self) -> None:
        with blaming(self.path):
            if self._stamp() != self._stamp_when_opened:
                raise UserError("it has changed since it was opened; load it again")

    def _check_shapes(self, file: h5py.File) -> None:
        transitions = len(member(file, "actions"))
        episodes = len(member(file, "episodes/end_reason"))
        if transitions > MAX_TRANSITIONS or episodes > MAX_EPISODES:
            raise self._fault(
                f"it declares {transitions:,} transitions in {episodes:,} episodes; "
                f"the limits are {MAX_TRANSITIONS:,} and {MAX_EPISODES:,}"
            )
        if not transitions:
            raise self._fault("it holds no transitions")
        for name, column in columns(self.header.protocol).items():
            array = member(file, name)
            shape = (episodes if name.startswith("episodes/") else transitions, *column.row_shape)
            if array.shape != shape or array.dtype != column.dtype:
                raise self._fault(
                    f"{name} is {array.dtype} {array.shape}, but should be {column.dtype} {shape}"
                )

    def _check_values(self) -> None:
        faulty_rows = {
            "the reward is not finite": ~np.isfinite(self.rewards),
            f"the action is outside the environment's {self.header.num_actions}": (
                self.actions >= self.header.num_actions
            ),
            "terminals and timeouts are both set": (
                self._columns["terminals"] & self._columns["timeouts"]
            ),
        }
        for cause, rows in faulty_rows.items():
            if rows.any():
                raise self._fault(f"in row {rows.argmax()}, {cause}")
        if self.lengths.sum() != len(self) or len(self.lengths) != len(self.end_reasons):
            raise self._fault("its terminals and timeouts do not match its list of episodes")
        if self.lengths.max() > MAX_EPISODE_STEPS:
            raise self._fault(f"an episode is longer than the limit of {MAX_EPISODE_STEPS:,} steps")
