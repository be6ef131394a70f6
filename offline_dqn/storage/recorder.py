"""Turning the interleaved steps of many emulators into episodes."""

from collections.abc import Iterator

import numpy as np
from zlib_ng import zlib_ng

from offline_dqn.envs.emulator import Step
from offline_dqn.envs.protocol import FRAME_SHAPE
from offline_dqn.storage.episode import EndReason, Episode

_PACK_BYTES = 2**22


class Underway:
    """An episode that is still being played."""

    def __init__(self, emulator_seed: int, start_step: int, first_frame: np.ndarray) -> None:
        self.emulator_seed, self.start_step = emulator_seed, start_step
        self.frames = bytearray(first_frame.data)
        self.packed: list[bytes] = []
        self.actions: list[int] = []
        self.rewards: list[float] = []

    def __len__(self) -> int:
        return len(self.actions)

    def add(self, action: int, reward: float, frame: np.ndarray) -> None:
        self.actions.append(action)
        self.rewards.append(reward)
        self.frames += frame.data
        if len(self.frames) > _PACK_BYTES:  # a longest episode is 190 MB unpacked, in every lane
            self.packed.append(zlib_ng.compress(self.frames, 1))
            self.frames = bytearray()

    def finish(self, reason: EndReason) -> Episode:
        pixels = b"".join([*map(zlib_ng.decompress, self.packed), self.frames])
        frames = np.frombuffer(pixels, np.uint8).reshape(-1, *FRAME_SHAPE)
        return Episode(
            observations=frames[:-1],
            actions=np.array(self.actions, np.uint8),
            rewards=np.array(self.rewards, np.float32),
            final_observation=frames[-1],
            terminal=reason is EndReason.GAME_OVER,
            end_reason=reason,
            emulator_seed=self.emulator_seed,
            start_step=self.start_step,
        )


class Recorder:
    """Counts transitions from `steps` up to exactly `limit`."""

    def __init__(self, seeds: np.ndarray, steps: int, limit: int) -> None:
        self.steps, self._limit, self._seeds = steps, limit, seeds.tolist()
        self._lanes: list[Underway | None] = [None] * len(seeds)
        self._resetting = [False] * len(seeds)

    def add(self, stacks: np.ndarray, actions: np.ndarray, outcome: Step) -> Iterator[Episode]:
        """Log one step of every emulator, and yield the episodes that it ends."""
        logged = actions, outcome.rewards, outcome.game_over, outcome.time_limit
        columns = (column.tolist() for column in logged)
        for lane, (action, reward, game_over, time_limit) in enumerate(zip(*columns, strict=True)):
            if self.steps == self._limit:
                return
            if self._resetting[lane]:  # this step only started the next episode
                self._resetting[lane] = False
                continue
            underway = self._lanes[lane] or Underway(
                self._seeds[lane], self.steps, stacks[lane, -1]
            )
            underway.add(action, reward, outcome.stacks[lane, -1])
            self._lanes[lane] = underway
            self.steps += 1
            if (reason := EndReason.of_step(game_over, time_limit)) is not None:
                self._lanes[lane], self._resetting[lane] = None, True
                yield underway.finish(reason)

    def unfinished(self) -> Iterator[Episode]:
        """The episodes under way, as they would be if collection stopped now."""
        return (lane.finish(EndReason.COLLECTION_STOPPED) for lane in self._lanes if lane)
