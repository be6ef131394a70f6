"""Writing a dataset for Minari, through Minari, with no loss."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import minari
import numpy as np
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from offline_dqn.envs.gymnasium_env import make_env
from offline_dqn.formats.minari import OWN_KEY, datasets_root
from offline_dqn.progress import progress_bar
from offline_dqn.storage.dataset_file import DatasetFile
from offline_dqn.storage.episode import Episode


def export_minari(dataset: DatasetFile, out: Path) -> str:
    """Write the dataset folder `out`, which must not exist, and return its Minari id."""
    root = datasets_root().absolute()
    dataset_id = out.relative_to(root).as_posix() if out.is_relative_to(root) else out.name
    scratch = out.with_name(f".{out.name}.tmp")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        with make_env(dataset.header.protocol, stacked=False) as env:
            storage = MinariStorage.new(
                scratch / "data",
                env.observation_space,
                env.action_space,
                env.spec,
                jpeg_encoding=False,
            )
        extras: list[dict[str, str]] = []
        storage.update_episodes(_buffers(dataset, extras))
        storage.update_episode_metadata(extras)
        storage.update_metadata(
            {
                "dataset_id": dataset_id,
                "minari_version": minari.__version__,
                "description": f"{dataset.name}, content hash {dataset.content_hash}",
                OWN_KEY: dataset.header.model_dump(),
            }
        )
        scratch.rename(out)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return dataset_id


def _buffers(dataset: DatasetFile, extras: list[dict[str, str]]) -> Iterator[EpisodeBuffer]:
    with progress_bar("exporting", len(dataset), "steps", delay=2) as bar:
        for episode in dataset.hashed_episodes():
            observations, steps = _observations(episode)
            last = np.arange(steps) == steps - 1
            left_out = [int(episode.actions[-1]), float(episode.rewards[-1])]
            own = {
                "has_final_observation": episode.final_observation is not None,
                "last_step": left_out if steps < len(episode) else None,
                "end_reason": episode.end_reason.value,
                "emulator_seed": episode.emulator_seed,
                "start_step": episode.start_step,
            }
            extras.append({OWN_KEY: json.dumps(own)})
            yield EpisodeBuffer(
                observations=observations,
                actions=episode.actions[:steps].astype(np.int64),
                rewards=episode.rewards[:steps],
                terminations=last & episode.terminal,
                truncations=last & (not episode.terminal),
            )
            bar.update(len(episode))


def _observations(episode: Episode) -> tuple[np.ndarray, int]:
    """Minari wants a frame after every action, and nobody should bootstrap from a made-up one."""
    final = episode.final_observation
    if final is None and not episode.terminal and len(episode) > 1:
        return episode.observations, len(episode) - 1
    final = np.zeros_like(episode.observations[0]) if final is None else final
    return np.concatenate([episode.observations, final[None]]), len(episode)
