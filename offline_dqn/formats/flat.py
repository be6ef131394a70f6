"""D4RL-style logs, in HDF5 or NPZ: equal-length arrays, with flags where episodes end."""

import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from offline_dqn.errors import UserError
from offline_dqn.formats import source
from offline_dqn.formats.npy import NpyRows
from offline_dqn.formats.source import RawEpisode, Source
from offline_dqn.storage.hdf5 import member

_SPELLINGS = {
    "observations": ("observations", "observation", "obs", "states", "frames"),
    "next_observations": ("next_observations", "next_observation", "next_obs", "obs_next"),
    "actions": ("actions", "action", "acts", "act"),
    "rewards": ("rewards", "reward", "rews", "rew"),
    "terminals": ("terminals", "terminal", "terminations", "terminated"),
    "timeouts": ("timeouts", "timeout", "truncations", "truncated"),
    "dones": ("dones", "done", "episode_terminals"),
}


def read_hdf5(file: h5py.File) -> Source:
    return read_arrays("flat HDF5", file.keys(), lambda name: member(file, name))


def read_npz(path: Path, files: ExitStack) -> Source:
    archive = files.enter_context(zipfile.ZipFile(path))
    names = [name.removesuffix(".npy") for name in archive.namelist()]
    return read_arrays(
        "NPZ", names, lambda name: NpyRows(files.enter_context(archive.open(f"{name}.npy")))
    )


def read_arrays(format: str, names: Collection[str], open_array: Callable[[str], Any]) -> Source:
    found = {
        role: next((name for name in spellings if name in names), None)
        for role, spellings in _SPELLINGS.items()
    }
    for roles in (["observations"], ["actions"], ["rewards"], ["terminals", "dones"]):
        if not any(found[role] for role in roles):
            raise UserError(f"it has no {roles[0]}; its arrays are: {', '.join(names) or 'none'}")
    arrays = {role: open_array(name) for role, name in found.items() if name}
    lengths = {found[role]: len(array) for role, array in arrays.items()}
    source.check_size(max(lengths.values()))
    if len(set(lengths.values())) > 1:
        listing = ", ".join(f"{name} {length:,}" for name, length in lengths.items())
        raise UserError(f"its arrays have unequal lengths: {listing}")
    for role, array in arrays.items():
        if role.endswith("observations"):
            source.check_frame_shape(array.shape[1:])
        else:
            source.check_column(role, array)
    return Source(
        format,
        _episodes(arrays),
        transitions=len(arrays["actions"]),
        rgb=tuple(arrays["observations"].shape[1:]) == source.RGB_SHAPE,
        time_limits_are_terminals=arrays.keys() & {"terminals", "timeouts", "dones"} == {"dones"},
    )


def _episodes(arrays: dict[str, Any]) -> Iterator[RawEpisode]:
    total = len(arrays["actions"])
    pieces: list[list[np.ndarray]] = []
    for rows in source.blocks(total):
        ends, terminals = _endings(arrays, rows)
        ends[-1] |= rows.stop == total
        block = [
            source.newest_frames(np.asarray(arrays["observations"][rows])),
            source.column("actions", arrays["actions"][rows]),
            source.column("rewards", arrays["rewards"][rows]),
        ]
        start = 0
        for stop in (np.flatnonzero(ends) + 1).tolist():
            pieces.append([values[start:stop] for values in block])
            frames, actions, rewards = map(np.concatenate, zip(*pieces, strict=True))
            pieces, start, final = [], stop, None
            if "next_observations" in arrays:
                last = slice(rows.start + stop - 1, rows.start + stop)
                final = source.newest_frames(np.asarray(arrays["next_observations"][last]))[0]
            yield RawEpisode(frames, actions, rewards, bool(terminals[stop - 1]), final)
        pieces.append([values[start:] for values in block])
        source.check_episode_length(sum(len(piece[0]) for piece in pieces))


def _endings(arrays: dict[str, Any], rows: slice) -> tuple[np.ndarray, np.ndarray]:
    """Which rows end an episode, and which of those are game overs."""
    given = {
        role: source.flags(role, arrays[role][rows])
        for role in ("terminals", "timeouts", "dones")
        if role in arrays
    }
    timeouts = given.get("timeouts", np.zeros(rows.stop - rows.start, bool))
    terminals = given["terminals"] if "terminals" in given else given["dones"] & ~timeouts
    # d3rlpy 1 can set `terminals` on two rows in a row, so where `dones` exists it decides.
    return given.get("dones", terminals) | timeouts, terminals
