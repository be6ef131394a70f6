"""Writing a dataset for Minari, with no loss."""

import io
import json
import shutil
from pathlib import Path
from typing import Any

import h5py
import minari
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from minari.dataset.minari_storage import MinariStorage

from offline_dqn.envs.gymnasium_env import make_env
from offline_dqn.errors import UserError
from offline_dqn.files import replacing
from offline_dqn.formats.minari import OWN_KEY, datasets_root
from offline_dqn.progress import progress_bar
from offline_dqn.storage.dataset_file import DatasetFile
from offline_dqn.storage.episode import Episode, Header

_CHUNK_ROWS = 64


def refuse_to_replace(out: Path, overwrite: bool) -> None:
    """Only a folder that holds nothing but an earlier export is ever replaced."""
    if not out.exists():
        return
    inside = {path.relative_to(out).as_posix() for path in out.rglob("*")}
    if inside != {"data", "data/metadata.json", "data/main_data.hdf5"} or (
        f'"{OWN_KEY}"'.encode() not in (out / "data" / "metadata.json").read_bytes()
    ):
        raise UserError(f"{out} already exists, and is no export; change out, or remove it first")
    if not overwrite:
        raise UserError(f"{out} already exists; change out, or add overwrite=true")


def export_minari(dataset: DatasetFile, out: Path) -> str:
    """Write the dataset folder `out`, whole or not at all, and return its Minari id."""
    root = datasets_root().absolute()
    dataset_id = out.relative_to(root).as_posix() if out.is_relative_to(root) else out.name
    scratch, replaced = (out.with_name(f".{out.name}.{suffix}") for suffix in ("new", "old"))
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        storage = MinariStorage.new(scratch / "data", *_spaces(dataset.header), jpeg_encoding=False)
        steps = _write_episodes(dataset, scratch / "data" / "main_data.hdf5")
        storage.update_metadata(
            {
                "dataset_id": dataset_id,
                "minari_version": minari.__version__,
                "description": f"{dataset.name}, content hash {dataset.content_hash}",
                "total_episodes": len(dataset.starts),
                "total_steps": steps,
                "dataset_size": storage.get_size(),
                OWN_KEY: dataset.header.model_dump(),
            }
        )
        if out.exists():
            shutil.rmtree(replaced, ignore_errors=True)
            out.rename(replaced)
        scratch.rename(out)
        shutil.rmtree(replaced, ignore_errors=True)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return dataset_id


def _spaces(header: Header) -> tuple[spaces.Box, spaces.Discrete, EnvSpec | None]:
    """Those of the stored frames, and an environment that gives them if there is one."""
    frames, spec = header.protocol.observations, None
    if header.cannot_score is None:
        with make_env(header.protocol, stacked=False) as env:
            spec = env.spec
    low, high = (0, 255) if frames.dtype == "uint8" else (-np.inf, np.inf)
    box = spaces.Box(low, high, frames.frame_shape, np.dtype(frames.dtype).type)
    return box, spaces.Discrete(header.num_actions), spec


def _write_episodes(dataset: DatasetFile, path: Path) -> int:
    """Returns Minari's count of steps. Minari's own writer would not survive a full disk."""
    total = 0
    with (
        replacing(path) as scratch,
        _PatientFile(scratch, "w+") as stream,
        h5py.File(stream, "w", track_order=True) as file,
        progress_bar("exporting", len(dataset), "steps", delay=2) as bar,
    ):
        for index, episode in enumerate(dataset.hashed_episodes()):
            total += _write_episode(file.create_group(f"episode_{index}"), index, episode)
            stream.raise_failure()
            bar.update(len(episode))
    return total


class _PatientFile(io.FileIO):
    """Keeps a failed write for later: HDF5 crashes if one fails while it closes an array."""

    _failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._failure = error.with_traceback(None)
        return size

    def raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    def __exit__(self, *_: object) -> None:
        self.close()
        self.raise_failure()


def _write_episode(group: h5py.Group, index: int, episode: Episode) -> int:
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
    group.attrs.update({"id": index, "total_steps": steps, OWN_KEY: json.dumps(own)})
    chunks = (min(len(observations), _CHUNK_ROWS), *observations.shape[1:])
    group.create_dataset("observations", data=observations, chunks=chunks, compression=1)
    group["actions"], group["rewards"] = (
        episode.actions[:steps].astype(int),
        episode.rewards[:steps],
    )
    group["terminations"], group["truncations"] = (
        last & episode.terminal,
        last & (not episode.terminal),
    )
    return steps


def _observations(episode: Episode) -> tuple[np.ndarray, int]:
    """Minari wants a frame after every action, and nobody should bootstrap from a made-up one."""
    final = episode.final_observation
    if final is None and not episode.terminal and len(episode) > 1:
        return episode.observations, len(episode) - 1
    final = np.zeros_like(episode.observations[0]) if final is None else final
    return np.concatenate([episode.observations, final[None]]), len(episode)
