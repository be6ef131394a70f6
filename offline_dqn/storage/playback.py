"""Playing logged actions again. A collected dataset is a function of its seeds and actions."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from offline_dqn.envs.emulator import Emulators
from offline_dqn.envs.protocol import Protocol
from offline_dqn.errors import UserError
from offline_dqn.progress import progress_bar
from offline_dqn.storage.dataset_file import DatasetFile
from offline_dqn.storage.episode import EndReason, Episode
from offline_dqn.storage.recorder import Underway
from offline_dqn.system import usable_cores


class Script(NamedTuple):
    """What a dataset's emulators were told to do."""

    protocol: Protocol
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


def replay(script: Script, label: str = "replaying") -> Iterator[tuple[int, Episode]]:
    """Each episode's index and what this emulator makes of it, in no set order, on all cores."""
    by_seed: dict[int, deque[int]] = defaultdict(deque)
    for index, seed in enumerate(script.emulator_seeds.tolist()):
        by_seed[seed].append(index)
    # Lanes that step together should be about equally long.
    lanes = sorted(by_seed.values(), key=lambda indices: script.lengths[list(indices)].sum())
    at_once = max(16, 2 * usable_cores())
    with progress_bar(label, len(script.actions), "steps", delay=2) as bar:
        for first in range(0, len(lanes), at_once):
            yield from _replay_lanes(script, lanes[first : first + at_once], bar.update)


def _replay_lanes(
    script: Script, lanes: list[deque[int]], count_steps: Callable[[int], object]
) -> Iterator[tuple[int, Episode]]:
    starts = (script.lengths.cumsum() - script.lengths).tolist()
    seeds = script.emulator_seeds[[lane[0] for lane in lanes]]
    emulators = Emulators(script.protocol, len(lanes), usable_cores())
    if script.actions.max() >= emulators.num_actions:
        raise UserError(f"it has actions that {script.protocol.game} does not")
    stacks = emulators.reset(seeds)
    underway: list[Underway | None] = [None] * len(lanes)
    resetting: set[int] = set()
    while any(lanes):
        actions = np.zeros(len(lanes), np.int32)
        playing = {}
        for number, lane in enumerate(lanes):
            if lane and number not in resetting:
                playing[number] = underway[number] = episode = underway[number] or Underway(
                    int(seeds[number]), int(script.start_steps[lane[0]]), stacks[number, -1]
                )
                actions[number] = script.actions[starts[lane[0]] + len(episode)]
        emulators.send(actions)
        stacks, rewards, game_over, time_limit, _ = emulators.receive()
        count_steps(len(playing))
        resetting.clear()
        for number, episode in playing.items():
            episode.add(actions[number], rewards[number], stacks[number, -1])
            reason = EndReason.of_step(game_over[number], time_limit[number])
            if reason is not None or len(episode) == script.lengths[lanes[number][0]]:
                underway[number] = None
                resetting.add(number)
                ending = EndReason.COLLECTION_STOPPED if reason is None else reason
                yield lanes[number].popleft(), episode.finish(ending)
