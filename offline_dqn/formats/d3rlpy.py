"""d3rlpy's dumps. Neither version names the environment."""

from collections.abc import Iterator

import h5py
import numpy as np

from offline_dqn.errors import UserError
from offline_dqn.formats import columns, flat
from offline_dqn.formats.source import Log, Notes, Source, check_episode_length, check_size
from offline_dqn.storage.hdf5 import member
from offline_dqn.storage.limits import MAX_EPISODES


def read_version_2(file: h5py.File) -> Source:
    count, notes = int(_number(file, "num_episodes")), Notes()
    check_size(count, MAX_EPISODES, "episodes")
    if f"actions_{count}" in file:
        notes.add(f"it holds more than the {count:,} episodes that it lists; those were read")
    return Source("d3rlpy 2", _episodes(file, count), notes)


def read_version_1(file: h5py.File) -> Source:
    if not _number(file, "discrete_action"):
        raise UserError("it has continuous actions, which are not supported")
    source = flat.read_hdf5(file, "d3rlpy 1")
    if "version" not in file:  # before 1.0, a row held the reward for arriving at its frame
        [log] = source.logs
        log.rewards = np.roll(log.rewards, -1)
        source.logs = [flat.without_last_rows(log)]
        source.notes.add(
            "rewards were moved one row up, and each episode's last row became its final frame"
        )
    return source


def _episodes(file: h5py.File, count: int) -> Iterator[Log]:
    for index in range(count):
        actions, rewards = (member(file, f"{name}_{index}") for name in ("actions", "rewards"))
        check_episode_length(max(len(actions), len(rewards)))
        yield Log.of_episode(
            _observations(file, index),
            columns.action_column("actions", actions),
            columns.column("rewards", rewards),
            terminal=bool(_number(file, f"terminated_{index}")),
        )


def _observations(file: h5py.File, index: int) -> h5py.Dataset | dict[str, h5py.Dataset]:
    """An array, or the parts of a tuple."""
    parts: dict[str, h5py.Dataset] = {}
    while (name := f"observations_{index}_{len(parts)}") in file:
        parts[str(len(parts))] = member(file, name)
    return parts or member(file, f"observations_{index}")


def _number(file: h5py.File, name: str) -> float:
    if member(file, name).size != 1:
        raise UserError(f"{name} should be one number")
    return float(file[name][()].item())
