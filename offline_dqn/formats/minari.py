"""Minari datasets, read without Minari's loader, which can import what a file names."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from gymnasium import Space, spaces

from offline_dqn.envs.spaces import count_discrete, observation_key
from offline_dqn.errors import UserError
from offline_dqn.formats import columns, native
from offline_dqn.formats.env_spec import apply_env_spec
from offline_dqn.formats.frames import parts_of
from offline_dqn.formats.lazy_arrays import EncodedImages, StreamedRows
from offline_dqn.formats.source import (
    BLOCK_ROWS,
    Log,
    Notes,
    Source,
    check_episode_length,
    check_size,
)
from offline_dqn.storage.episode import EndReason, Header
from offline_dqn.storage.hdf5 import member
from offline_dqn.storage.limits import MAX_EPISODES

OWN_KEY = "offline_dqn"
"""Where an export keeps what Minari has no field for, on the dataset and on each episode."""
_COLUMNS = ("actions", "rewards", "terminations", "truncations")
_OpenEntry = Callable[[tuple[str, ...], Space], Any]
"""One array of an episode's observations, from its place in their space."""
_Stored = tuple[_OpenEntry, dict[str, Any], Mapping[str, Any]]  # and its columns and metadata


def datasets_root() -> Path:
    return Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari" / "datasets")


def read(folder: Path, only: Sequence[int] | None = None) -> Source:
    """`folder` is the one that holds `metadata.json`; `only` lists the episodes to read."""
    from minari.serialization import deserialize_space

    metadata = json.loads(_inside(folder, "metadata.json").read_bytes())
    count, steps = int(metadata["total_episodes"]), int(metadata["total_steps"])
    check_size(steps)
    check_size(count, MAX_EPISODES, "episodes")
    if OWN_KEY in metadata:
        source = native.source_with(Header.check(metadata[OWN_KEY]), [], Notes())
    else:
        source = Source("Minari", [], Notes())
        if metadata.get("env_spec"):
            apply_env_spec(source, metadata["env_spec"])
        if metadata.get("eval_env_spec") not in (None, metadata.get("env_spec")):
            source.notes.add("ignored its eval_env_spec; it is scored where it was played")
    source.transitions = steps if only is None else None
    source.observation_space = deserialize_space(metadata["observation_space"])
    actions = deserialize_space(metadata["action_space"])
    source.num_actions = count_discrete(actions, "it")

    storage, indices = metadata.get("data_format", "hdf5"), range(count) if only is None else only
    if storage not in ("hdf5", "arrow", "parquet"):
        raise UserError(f"its data_format is {storage!r}, not hdf5, arrow or parquet")
    reader = _from_hdf5 if storage == "hdf5" else partial(_from_arrow, storage)
    stored = reader(folder, indices, count, source)
    source.logs = _logs(stored, source, int(actions.start))
    return source


def _logs(stored: Iterator[_Stored], source: Source, first_action: int) -> Iterator[Log]:
    space, steps = source.observation_space, 0
    assert space is not None
    key = observation_key(space)
    for open_entry, arrays, metadata in stored:
        check_episode_length(max(len(array) for array in arrays.values()))
        actions, rewards = (columns.column(name, arrays[name]) for name in _COLUMNS[:2])
        terminals, timeouts = (columns.flags(name, arrays[name]) for name in _COLUMNS[2:])
        observations = _entries(space, open_entry, key)
        log = Log(observations, actions - first_action, rewards, terminals, terminals | timeouts)
        log.ends[-1:] = True
        steps += len(actions)
        if OWN_KEY in metadata:
            log = _as_exported(log, json.loads(metadata[OWN_KEY]), source.transitions is not None)
        yield log
    if source.transitions not in (None, steps):
        source.notes.add(f"it lists {source.transitions:,} steps, but its episodes hold {steps:,}")


def _entries(
    space: Space, open_entry: _OpenEntry, key: str | None, at: tuple[str, ...] = ()
) -> Any:
    parts = parts_of(space)
    if parts is None:
        return open_entry(at, space)
    wanted = {name: part for name, part in parts.items() if key in (None, name)}
    return {name: _entries(part, open_entry, None, (*at, name)) for name, part in wanted.items()}


def _as_exported(log: Log, own: dict[str, Any], all_episodes: bool) -> Log:
    """Undo what the export did for want of a final frame."""
    stated = {"end_reason": EndReason(own["end_reason"]), "start_step": own["start_step"]}
    if all_episodes:  # an emulator's episodes replay only all together
        stated["emulator_seed"] = own["emulator_seed"]
    if not own["has_final_observation"]:
        stated["final_observation"] = None
    actions, rewards = log.actions, log.rewards
    if own["last_step"]:
        actions, rewards = map(np.append, (actions, rewards), own["last_step"])
    return Log.of_episode(log.observations, actions, rewards, bool(log.terminals[-1]), **stated)


def _inside(folder: Path, name: str) -> Path:
    if not (folder / name).resolve().is_relative_to(folder.resolve()):
        raise UserError(f"{name} is a link to a place outside it, and links are not followed")
    return folder / name


def _from_jpeg(images: Any, space: Space, source: Source) -> EncodedImages:
    source.lossy_frames = True
    return EncodedImages(images, "JPEG", space.shape or ())


def _note_unlisted(source: Source, count: int, exists: bool) -> None:
    if exists:
        source.notes.add(
            f"it holds more than the {count:,} episodes that it lists; those were read"
        )


def _from_hdf5(
    folder: Path, indices: Sequence[int], count: int, source: Source
) -> Iterator[_Stored]:
    def open_entry(group: h5py.Group, at: tuple[str, ...], space: Space) -> Any:
        array = member(group, "observations")
        for name in at:
            array = member(array, name if name in array else f"_index_{name}")
        is_encoded = isinstance(space, spaces.Box) and array.ndim <= 2 <= len(space.shape)
        return _from_jpeg(array, space, source) if is_encoded else array

    with h5py.File(_inside(folder, "main_data.hdf5")) as file:
        _note_unlisted(source, count, f"episode_{count}" in file)
        for index in indices:
            group = member(file, f"episode_{index}")
            arrays = {name: member(group, name) for name in _COLUMNS}
            yield partial(open_entry, group), arrays, group.attrs


def _from_arrow(
    storage: str, folder: Path, indices: Sequence[int], count: int, source: Source
) -> Iterator[_Stored]:
    if find_spec("pyarrow") is None:
        raise UserError(f"reading Minari's {storage} format needs pyarrow: pip install pyarrow")

    def open_entry(parts: list[Path], rows: int, at: tuple[str, ...], space: Space) -> Any:
        batches = (batch[0] for batch in _batches(parts, ["observations"]))
        decoded = (_decoded(batch, at, space, source) for batch in batches)
        first = next(decoded)  # so that JPEG is known before any episode is written
        return StreamedRows(chain([first], decoded), (rows, *first.shape[1:]), first.dtype)

    _note_unlisted(source, count, (folder / str(count)).exists())
    for index in indices:
        names = sorted(path.name for path in (folder / str(index)).glob(f"*.{storage}"))
        parts = [_inside(folder, f"{index}/{name}") for name in names]
        pieces, rows = [], 0
        for batch in _batches(parts, _COLUMNS):
            pieces.append([np.array(batch[name].to_pylist()) for name in _COLUMNS])
            rows += len(batch)
            check_episode_length(rows - 1)
        if not pieces:
            raise UserError(f"the data of episode {index} is missing")
        padded = map(np.concatenate, zip(*pieces, strict=True))
        arrays = {name: values[:-1] for name, values in zip(_COLUMNS, padded, strict=True)}
        metadata = json.loads(_inside(folder, f"{index}/metadata.json").read_bytes())
        yield partial(open_entry, parts, rows), arrays, metadata


def _decoded(values: Any, at: tuple[str, ...], space: Space, source: Source) -> np.ndarray:
    import pyarrow

    for name in at:
        values = values.field(name)
    if pyarrow.types.is_binary(values.type):
        return _from_jpeg(values.to_pylist(), space, source)[:]
    if pyarrow.types.is_fixed_size_list(values.type):
        values = values.flatten()
    return np.asarray(values.to_numpy(zero_copy_only=False)).reshape(-1, *(space.shape or ()))


def _batches(parts: list[Path], names: Sequence[str]) -> Iterator[Any]:
    import pyarrow.parquet

    for path in parts:
        if path.suffix == ".parquet":
            with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
                yield from file.iter_batches(BLOCK_ROWS, columns=list(names))
            continue
        with pyarrow.memory_map(str(path)) as mapped:
            table = pyarrow.ipc.open_file(mapped).read_all()  # maps it, and copies nothing
            yield from table.select(names).to_batches(BLOCK_ROWS)
