"""A dataset of ours as a source, so that hints apply to it as they do to any other."""

from collections.abc import Iterable, Iterator

import numpy as np

from offline_dqn.envs.protocol import Protocol
from offline_dqn.formats.source import Log, Notes, Source
from offline_dqn.storage.dataset_file import DatasetFile
from offline_dqn.storage.episode import Header

_OLDER_ROM_FORMATS = ("Dopamine", "RL Unplugged")


def read(dataset: DatasetFile) -> Source:
    return source_with(dataset.header, _logs(dataset), Notes(), len(dataset))


def outline(header: Header) -> Source:
    """What a header alone says, with no rows."""
    frames = header.protocol.observations.blank_frame()[None][:0]
    return source_with(header, [Log.of_episode(frames, np.zeros(0), np.zeros(0), False)], Notes())


def source_with(
    header: Header, logs: Iterable[Log], notes: Notes, transitions: int | None = None
) -> Source:
    environment, provenance = header.protocol, header.provenance
    source = Source("offline_dqn", logs, notes, transitions, own_header=header)
    source.num_actions = header.num_actions
    if isinstance(environment, Protocol):
        source.env, source.says_protocol = environment.game, True
        source.protocol = environment.model_dump(exclude={"game"})
        # Earlier releases recorded only the format.
        source.older_roms = provenance.get("format") in _OLDER_ROM_FORMATS and not provenance.get(
            "scored_on_newer_rom"
        )
    else:
        source.env, source.options = environment.env, environment.options
        source.max_episode_steps = environment.max_episode_steps
        source.wrappers = provenance.get("wrappers", [])
    return source


def _logs(dataset: DatasetFile) -> Iterator[Log]:
    for episode in dataset.hashed_episodes():
        frames, final = episode.observations, episode.final_observation
        yield Log.of_episode(
            frames if final is None else np.concatenate([frames, final[None]]),
            episode.actions,
            episode.rewards,
            episode.terminal,
            end_reason=episode.end_reason,
            emulator_seed=episode.emulator_seed,
            start_step=episode.start_step,
        )
