"""Turning the interleaved steps of many emulators into episodes, in the order that they began."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from zlib_ng import zlib_ng

from offline_dqn.envs.environment import Observations
from offline_dqn.storage.episode import EndReason, Episode

_HOLDING_COMPRESSION = 2


class Stretch(NamedTuple):
    """Consecutive moves of every emulator. Each array is (moves, emulators, ...)."""

    begins: np.ndarray
    """The move took no action: it only showed an episode's first frame."""
    actions: np.ndarray
    rewards: np.ndarray
    frames: np.ndarray
    """What the move led to."""
    game_over: np.ndarray
    time_limit: np.ndarray
    life_lost: np.ndarray
    seeds: np.ndarray
    numbers: np.ndarray
    """The transition's place among all those played; -1 where it `begins` or is one too many."""


@dataclass
class _HeldEpisode:
    """Its frames stay compressed: a longest Atari episode is 190 MB, in every lane."""

    emulator_seed: int
    frames: list[bytes] = field(default_factory=list)
    actions: list[int] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    start_step: int = -1
    end_reason: int = EndReason.COLLECTION_STOPPED.value

    def extend(self, moves: Stretch) -> None:
        """Add moves of one emulator, among which no other episode begins."""
        logged = moves.numbers >= 0
        frames = moves.frames[logged | moves.begins]
        self.frames.append(zlib_ng.compress(frames.tobytes(), _HOLDING_COMPRESSION))
        if not logged.any():
            return
        if not self.actions:
            self.start_step = int(moves.numbers[logged][0])
        self.actions += moves.actions[logged].tolist()
        self.rewards += moves.rewards[logged].tolist()
        reason = EndReason.of_step(moves.game_over[logged][-1], moves.time_limit[logged][-1])
        self.end_reason = self.end_reason if reason is None else reason.value

    def unpacked(self, observations: Observations) -> Episode:
        content = b"".join(map(zlib_ng.decompress, self.frames))
        frames = np.frombuffer(content, observations.dtype).reshape(-1, *observations.frame_shape)
        return Episode(
            observations=frames[:-1],
            actions=np.array(self.actions),
            rewards=np.array(self.rewards, np.float32),
            final_observation=frames[-1],
            terminal=self.end_reason == EndReason.GAME_OVER,
            end_reason=EndReason(self.end_reason),
            emulator_seed=self.emulator_seed,
            start_step=self.start_step,
        )


class Recorder:
    """Holds each episode back until all that began before it have ended."""

    def __init__(self, observations: Observations) -> None:
        self._observations = observations
        self._playing: dict[int, _HeldEpisode] = {}
        self._ended: list[_HeldEpisode] = []

    def add(self, stretches: list[Stretch]) -> Iterator[Episode]:
        """Log these moves, and yield the episodes whose turn has come."""
        joined = Stretch(*map(np.concatenate, zip(*stretches, strict=True)))
        for lane, begins in enumerate(joined.begins.T):
            cuts = np.union1d([0, len(begins)], np.flatnonzero(begins))
            for first, stop in pairwise(cuts):
                if begins[first]:
                    if lane in self._playing:
                        self._ended.append(self._playing[lane])
                    self._playing[lane] = _HeldEpisode(int(joined.seeds[first, lane]))
                self._playing[lane].extend(Stretch(*(each[first:stop, lane] for each in joined)))
        starts = [held.start_step for held in self._playing.values() if held.actions]
        return self._release(before=min(starts, default=np.inf))

    def finish(self) -> Iterator[Episode]:
        """The episodes that are left, with those in play cut short."""
        self._ended += self._playing.values()
        self._playing = {}
        return self._release(before=np.inf)

    def state_dict(self) -> dict[str, Any]:
        return {
            "playing": {lane: vars(held) for lane, held in self._playing.items()},
            "ended": [vars(held) for held in self._ended],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._playing = {lane: _HeldEpisode(**held) for lane, held in state["playing"].items()}
        self._ended = [_HeldEpisode(**held) for held in state["ended"]]

    def _release(self, before: float) -> Iterator[Episode]:
        due = [held for held in self._ended if held.actions and held.start_step < before]
        self._ended = [held for held in self._ended if held.start_step >= before]
        due.sort(key=lambda held: held.start_step)
        return (held.unpacked(self._observations) for held in due)
