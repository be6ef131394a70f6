"""Playing logged actions again. A collected dataset is a function of its seeds and actions."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from zlib_ng import zlib_ng

from offline_dqn.envs import pixels
from offline_dqn.envs.emulator import Emulators
from offline_dqn.envs.protocol import AnyEnvironment, Protocol
from offline_dqn.errors import UserError
from offline_dqn.progress import progress_bar
from offline_dqn.storage.dataset_file import DatasetFile
from offline_dqn.storage.episode import EndReason, Episode
from offline_dqn.system import usable_cores

_PACK_BYTES = 2**22


class MismatchError(UserError):
    """The emulator does not give what was logged."""


class Script(NamedTuple):
    """What a dataset's emulators were told to do."""

    environment: AnyEnvironment
    actions: np.ndarray
    lengths: np.ndarray
    emulator_seeds: np.ndarray
    start_steps: np.ndarray

    @staticmethod
    def of(dataset: DatasetFile) -> "Script | None":
        """None for an import, whose seeds are unknown."""
        if (dataset.emulator_seeds < 0).any():
            return None
        columns = dataset.actions, dataset.lengths, dataset.emulator_seeds, dataset.start_steps
        return Script(dataset.header.protocol, *columns)

    def chains(self) -> list[list[int]]:
        """The episodes that followed one another from each seed, in the order the chains began."""
        by_seed = defaultdict(list)
        for index, seed in enumerate(self.emulator_seeds.tolist()):
            by_seed[seed].append(index)
        return list(by_seed.values())

    def only(self, indices: Iterable[int]) -> "Script":
        """These episodes alone. It plays as the whole does if they begin their chains."""
        kept = np.isin(np.arange(len(self.lengths)), list(indices))
        columns = (each[kept] for each in (self.lengths, self.emulator_seeds, self.start_steps))
        return Script(self.environment, self.actions[np.repeat(kept, self.lengths)], *columns)


def replay(
    script: Script, label: str = "replaying", opencv: bool = False
) -> Iterator[tuple[int, Episode]]:
    """Each episode's index and what this emulator makes of it, on all cores.

    Few chains play at a time, so that they are finished one after another.
    """
    waiting = deque(map(deque, script.chains()))
    if not waiting:
        return
    rounds = math.ceil(len(waiting) / max(4, 2 * usable_cores()))
    lanes = [waiting.popleft() for _ in range(math.ceil(len(waiting) / rounds))]
    emulators = Emulators(script.environment, len(lanes), usable_cores(), opencv)
    if script.actions.max() >= emulators.num_actions:
        raise UserError(f"it has actions that {script.environment.name} does not")
    starts = (script.lengths.cumsum() - script.lengths).tolist()
    newest = script.environment.observations.newest_frames
    frames = newest(emulators.reset(script.emulator_seeds[[lane[0] for lane in lanes]]))
    playing = {number: _OpenEpisode(frame) for number, frame in enumerate(frames)}
    with progress_bar(label, len(script.actions), "steps", delay=2) as bar:
        while any(lanes):
            actions = np.zeros(len(lanes), np.int32)
            for number, episode in playing.items():
                actions[number] = script.actions[starts[lanes[number][0]] + len(episode.rewards)]
            emulators.send(actions)
            stacks, rewards, game_over, time_limit, _ = emulators.receive()
            bar.update(len(playing))
            for number, (lane, frame) in enumerate(zip(lanes, newest(stacks), strict=True)):
                if number not in playing:  # this step only began the lane's next episode
                    playing |= {number: _OpenEpisode(frame)} if lane else {}
                    continue
                episode, index = playing[number], lane[0]
                episode.add(rewards[number], frame)
                reason = EndReason.of_step(game_over[number], time_limit[number])
                if reason is None and len(episode.rewards) < script.lengths[index]:
                    continue
                yield index, playing.pop(number).finish(script, index, starts[index], reason)
                lane.popleft()
                if waiting and not lane:
                    lane += waiting.popleft()
                    seeds = np.full(len(lanes), script.emulator_seeds[lane[0]])
                    first = emulators.reseed(np.arange(len(lanes)) == number, seeds)
                    playing[number] = _OpenEpisode(newest(first)[number])


def with_either_resize(environment: AnyEnvironment, work: Callable[[bool], None]) -> None:
    """Call `work(opencv)`. What version 0.2 collected on ARM has the frames of OpenCV there."""
    try:
        work(False)
    except MismatchError as mismatch:
        if pixels.OPENCV_IS_EXACT or not isinstance(environment, Protocol):
            raise
        try:
            work(True)
        except MismatchError:
            raise mismatch from None


class _OpenEpisode:
    def __init__(self, first_frame: np.ndarray) -> None:
        self._like, self._frames = first_frame, bytearray(first_frame.tobytes())
        self._packed: list[bytes] = []
        self.rewards: list[float] = []

    def add(self, reward: float, frame: np.ndarray) -> None:
        self.rewards.append(reward)
        self._frames += frame.tobytes()
        if len(self._frames) > _PACK_BYTES:  # a longest episode is 190 MB unpacked, in every lane
            self._packed.append(zlib_ng.compress(self._frames, 1))
            self._frames = bytearray()

    def finish(self, script: Script, index: int, start: int, reason: EndReason | None) -> Episode:
        content = b"".join([*map(zlib_ng.decompress, self._packed), self._frames])
        frames = np.frombuffer(content, self._like.dtype).reshape(-1, *self._like.shape)
        return Episode(
            observations=frames[:-1],
            actions=script.actions[start : start + len(self.rewards)],
            rewards=np.array(self.rewards, np.float32),
            final_observation=frames[-1],
            terminal=reason is EndReason.GAME_OVER,
            end_reason=EndReason.COLLECTION_STOPPED if reason is None else reason,
            emulator_seed=int(script.emulator_seeds[index]),
            start_step=int(script.start_steps[index]),
        )
