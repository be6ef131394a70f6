"""A dataset file, opened for reading. Everything but the frames is checked and held in memory."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import h5py
import numpy as np

from offline_dqn.envs.environment import MAX_EPISODE_STEPS
from offline_dqn.errors import UserError, blaming
from offline_dqn.storage.episode import EndReason, Episode, Header
from offline_dqn.storage.hdf5 import FrameReader, member
from offline_dqn.storage.layout import COLUMNS, FORMAT_VERSION, ContentHash
from offline_dqn.storage.limits import MAX_EPISODES, MAX_TRANSITIONS

_FRAME_COLUMNS = ("observations", "episodes/final_observation")


class DatasetFile:
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.stem
        with blaming(path), h5py.File(path) as file:
            self.header = self._read_header(file)
            self.content_hash = str(file.attrs["content_hash"])
            self._check_shapes(file)
            self._columns = {
                name: member(file, name)[:] for name in COLUMNS if name not in _FRAME_COLUMNS
            }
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
        return f"{self.path}: {self.header.protocol.game}, {size}, content hash {self.content_hash}"

    def __len__(self) -> int:
        """The number of transitions."""
        return len(self.actions)

    @property
    def returns(self) -> np.ndarray:
        """Each episode's sum of rewards: its score, unless `header.rewards_clipped`."""
        return np.add.reduceat(self.rewards, self.starts, dtype=np.float64)

    @property
    def whole(self) -> np.ndarray:
        """Which episodes count towards the behaviour score.

        An import's unexplained timeouts do, but for its last. A terminal that is no known game
        over ends only part of a game, and does not.
        """
        timed_out = (self.end_reasons == EndReason.UNKNOWN) & ~self.terminal
        timed_out[-1] = False
        return np.isin(self.end_reasons, (EndReason.GAME_OVER, EndReason.TIME_LIMIT)) | timed_out

    @property
    def behaviour_score(self) -> float | None:
        if self.header.rewards_clipped or not self.whole.any():
            return None
        return float(self.returns[self.whole].mean())

    def episodes(self, indices: Iterable[int] | None = None) -> Iterator[Episode]:
        """Read the episodes one at a time: all of them, or those at `indices`."""
        with blaming(self.path), h5py.File(self.path) as file:
            frames, finals = (FrameReader(member(file, name)) for name in _FRAME_COLUMNS)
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
        if content.hexdigest() != self.content_hash:
            raise self._fault("its content hash does not match; it was damaged or edited")

    def _fault(self, cause: str) -> UserError:
        return UserError(f"{self.path}: {cause}")

    def _read_header(self, file: h5py.File) -> Header:
        attributes = dict(file.attrs)
        if "format_version" not in attributes:
            raise self._fault("not an offline_dqn dataset (it has no format_version)")
        if attributes["format_version"] > FORMAT_VERSION:
            raise self._fault(
                f"format {attributes['format_version']} is newer than this version reads "
                f"({FORMAT_VERSION}); upgrade offline_dqn"
            )
        values = {name: np.asarray(attributes[name]).item() for name in Header.model_fields}
        values["protocol"] = {**json.loads(values["protocol"]), "game": attributes["game"]}
        values["provenance"] = json.loads(values["provenance"])
        return Header.check(values)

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
        for name, column in COLUMNS.items():
            array = member(file, name)
            shape = (episodes if name.startswith("episodes/") else transitions, *column.row_shape)
            if array.shape != shape or array.dtype != column.dtype:
                raise self._fault(
                    f"{name} is {array.dtype} {array.shape}, but should be {column.dtype} {shape}"
                )

    def _check_values(self) -> None:
        faulty_rows = {
            "the reward is not finite": ~np.isfinite(self.rewards),
            f"the action is outside the game's {self.header.num_actions}": (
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
