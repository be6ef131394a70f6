"""Minari datasets, read without Minari: its own loader can import what a file names."""

import json
import os
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from offline_dqn.envs.protocol import FRAME_SHAPE
from offline_dqn.errors import UserError
from offline_dqn.formats import source
from offline_dqn.formats.env_spec import read_env_spec
from offline_dqn.formats.source import RawEpisode, Source
from offline_dqn.storage.episode import EndReason
from offline_dqn.storage.hdf5 import member
from offline_dqn.storage.limits import MAX_EPISODES

OWN_KEY = "offline_dqn"
"""Where an export keeps what Minari has no field for, on the dataset and on each episode."""
_COLUMNS = ("actions", "rewards", "terminations", "truncations")
_Stored = tuple[np.ndarray, dict[str, Any], Mapping[str, Any]]  # frames, columns, metadata


def datasets_root() -> Path:
    return Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari" / "datasets")


def read(folder: Path) -> Source:
    """`folder` is the one that holds `metadata.json`."""
    metadata = json.loads(_inside(folder, "metadata.json").read_bytes())
    count, steps = int(metadata["total_episodes"]), int(metadata["total_steps"])
    source.check_size(steps)
    source.check_size(count, MAX_EPISODES, "episodes")
    shape = tuple(json.loads(metadata["observation_space"]).get("shape", ()))
    source.check_frame_shape(shape)
    jpeg = bool(metadata.get("jpeg_encoding", True)) and shape in (FRAME_SHAPE, source.RGB_SHAPE)
    storage = metadata.get("data_format", "hdf5")
    if storage == "hdf5":
        with h5py.File(_inside(folder, "main_data.hdf5")) as file:
            # Releases from before JPEG encoding have no flag either.
            jpeg = jpeg and count > 0 and member(file, "episode_0/observations").ndim <= 2
        stored = _from_hdf5(folder, count, jpeg)
    else:
        stored = _from_arrow(folder, count, jpeg, storage, shape)
    environment = read_env_spec(metadata.get("env_spec"))
    lives = environment.episodes_are_lives
    return Source(
        "Minari",
        (_episode(*episode, lives) for episode in stored),
        transitions=steps,
        game=environment.game,
        protocol=environment.protocol,
        rgb=shape == source.RGB_SHAPE,
        rewards_clipped=environment.rewards_clipped,
        lossy_frames=jpeg,
        notes=["each episode is one life; evaluation plays whole games"] if lives else [],
        own_header=metadata.get(OWN_KEY),
    )


def _inside(folder: Path, name: str) -> Path:
    if not (folder / name).resolve().is_relative_to(folder.resolve()):
        raise UserError(f"{name} is a link to a place outside it, and links are not followed")
    return folder / name


def _from_hdf5(folder: Path, count: int, jpeg: bool) -> Iterator[_Stored]:
    with h5py.File(folder / "main_data.hdf5") as file:
        for index in range(count):
            group = member(file, f"episode_{index}")
            observations = member(group, "observations")
            frames = source.EncodedFrames(observations, "JPEG") if jpeg else observations
            columns = {name: member(group, name) for name in _COLUMNS}
            yield source.episode_frames(frames), columns, group.attrs


def _from_arrow(
    folder: Path, count: int, jpeg: bool, storage: str, shape: tuple[int, ...]
) -> Iterator[_Stored]:
    if storage not in ("arrow", "parquet"):
        raise UserError(f"its data_format is {storage!r}, not hdf5, arrow or parquet")
    if find_spec("pyarrow") is None:
        raise UserError(f"reading Minari's {storage} format needs pyarrow: pip install pyarrow")
    for index in range(count):
        parts = sorted(path.name for path in (folder / str(index)).glob(f"*.{storage}"))
        pieces, rows = [], 0
        for part in parts:
            for batch in _batches(_inside(folder, f"{index}/{part}"), storage):
                pixels = batch["observations"]
                observations = (
                    source.EncodedFrames(pixels.to_pylist(), "JPEG")
                    if jpeg
                    else pixels.flatten().to_numpy().reshape(-1, *shape)
                )
                others = (np.array(batch[name].to_pylist()) for name in _COLUMNS)
                pieces.append([source.episode_frames(observations), *others])
                rows += len(batch)
                source.check_episode_length(rows - 1)
        if not pieces:
            raise UserError(f"the data of episode {index} is missing")
        frames, *padded = map(np.concatenate, zip(*pieces, strict=True))
        columns = {name: values[:-1] for name, values in zip(_COLUMNS, padded, strict=True)}
        yield frames, columns, json.loads(_inside(folder, f"{index}/metadata.json").read_bytes())


def _batches(path: Path, storage: str) -> Iterator[Any]:
    import pyarrow.parquet

    if storage == "parquet":
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            yield from file.iter_batches(source.BLOCK_ROWS, columns=["observations", *_COLUMNS])
    else:
        with pyarrow.memory_map(str(path)) as mapped:
            reader = pyarrow.ipc.open_file(mapped)
            yield from map(reader.get_batch, range(reader.num_record_batches))


def _episode(
    frames: np.ndarray, columns: dict[str, Any], metadata: Mapping[str, Any], is_life: bool
) -> RawEpisode:
    actions, rewards = (source.column(name, columns[name]) for name in ("actions", "rewards"))
    terminal = bool(source.flags("terminations", columns["terminations"])[-1:].any())
    if OWN_KEY not in metadata:
        reason = EndReason.UNKNOWN if is_life else None
        return RawEpisode(frames[:-1], actions, rewards, terminal, frames[-1], reason)
    own = json.loads(metadata[OWN_KEY])
    final = frames[-1] if own["has_final_observation"] else None
    if own["last_step"]:
        actions, rewards = map(np.append, (actions, rewards), own["last_step"])
    return RawEpisode(
        frames[: len(actions)],
        actions,
        rewards,
        terminal,
        final,
        EndReason(own["end_reason"]),
        own["emulator_seed"],
        own["start_step"],
    )
