"""d3rlpy's dumps. Neither version names the game."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import h5py

from offline_dqn.errors import UserError
from offline_dqn.formats import flat, source
from offline_dqn.formats.source import RawEpisode, Source
from offline_dqn.storage.hdf5 import member
from offline_dqn.storage.limits import MAX_EPISODES


def read_version_2(file: h5py.File) -> Source:
    count = int(_number(file, "num_episodes"))
    source.check_size(count, MAX_EPISODES, "episodes")
    shape = member(file, "observations_0").shape[1:]
    source.check_frame_shape(shape)
    episodes = (
        RawEpisode(
            source.episode_frames(member(file, f"observations_{index}")),
            source.column("actions", member(file, f"actions_{index}")),
            source.column("rewards", member(file, f"rewards_{index}")),
            terminal=bool(_number(file, f"terminated_{index}")),
        )
        for index in range(count)
    )
    return Source("d3rlpy 2", episodes, rgb=shape == source.RGB_SHAPE)


def read_version_1(file: h5py.File) -> Source:
    found = replace(flat.read_hdf5(file), format="d3rlpy 1")
    if "version" in file:
        return found
    note = "rewards were moved one row up, and each episode's last row became its final frame"
    return replace(found, episodes=_realigned(found.episodes), notes=[note])


def _number(file: h5py.File, name: str) -> float:
    if member(file, name).size != 1:
        raise UserError(f"{name} should be one number")
    return float(file[name][()].item())


def _realigned(episodes: Iterable[RawEpisode]) -> Iterator[RawEpisode]:
    """Before 1.0, a row held the reward for arriving at its frame."""
    for frames, actions, rewards, terminal, *_ in episodes:
        if len(frames) > 1:
            yield RawEpisode(frames[:-1], actions[:-1], rewards[1:], terminal, frames[-1])
