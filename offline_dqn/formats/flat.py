"""D4RL-style logs, in HDF5, in NPZ or in memory: arrays with a row a step."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from offline_dqn.envs.games import game_named_in
from offline_dqn.envs.protocol import protocol_of
from offline_dqn.errors import UserError
from offline_dqn.formats import columns, endings
from offline_dqn.formats.continuity import check_lengths, reset_rows
from offline_dqn.formats.lazy_arrays import NpyRows
from offline_dqn.formats.roles import Roles, role_of
from offline_dqn.formats.source import Log, Notes, Source, check_size
from offline_dqn.storage.hdf5 import member

_D3RLPY_SETTINGS = {"version", "discrete_action", "create_mask", "mask_size"}
_NO_ENDING = re.compile(
    "life|live|random|explor|greedy|success|rew|score|sticky|repeat|human|interven", re.IGNORECASE
)
_STATED_RULES = {"repeat_action_probability", "full_action_space", "noop_max"}
_MAX_ARRAYS = 1_000_000
_UNREAD = np.array(None)
"""Stands for something that is not needed and cannot be read, so that it is said to be ignored."""


def read_hdf5(file: h5py.File, format: str = "flat HDF5") -> Source:
    names: list[str] = []

    def visit(name: str) -> None:
        is_inside = isinstance(file.get(name, getlink=True), h5py.HardLink)
        if not is_inside or file.get(name, getclass=True) is h5py.Dataset:
            names.append(name)
            check_size(len(names), _MAX_ARRAYS, "arrays")

    def open_array(name: str) -> Any:
        if name in stated:
            return np.array(file.attrs[name])
        with suppress(*() if any(map(role_of, name.split("/"))) else [UserError]):
            return member(file, name)
        return _UNREAD

    file.visit_links(visit)
    stated = {name for name in file.attrs if _role(name) in ("env", "cursor") and name not in file}
    source = read_arrays(format, [*names, *stated], open_array)
    rules = {key: np.asarray(file.attrs[key]).item() for key in _STATED_RULES & file.attrs.keys()}
    source.protocol |= rules
    source.notes.ignored("attributes", file.attrs.keys() - stated - rules.keys())
    return source


def read_npz(path: Path, files: ExitStack) -> Source:
    archive = files.enter_context(zipfile.ZipFile(path))
    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    return read_arrays("NPZ", names, lambda name: NpyRows(archive.open(f"{name}.npy")))


def in_memory(values: Mapping[Any, Any], prefix: str = "") -> dict[str, np.ndarray]:
    """Arrays, lists or tensors, in dictionaries that may be nested, by their path."""
    arrays: dict[str, np.ndarray] = {}
    for key, each in values.items():
        name = f"{prefix}{key}"
        if isinstance(each, Mapping):
            arrays |= in_memory(each, f"{name}/")
        elif each is not None:
            try:
                arrays[name] = np.asarray(each.detach().cpu() if hasattr(each, "detach") else each)
            except ValueError:
                if role_of(str(key)):
                    raise UserError(
                        f"the rows of {name} differ in shape; concatenate them"
                    ) from None
                arrays[name] = _UNREAD
    return arrays


def read_arrays(format: str, names: Collection[str], open_array: Callable[[str], Any]) -> Source:
    """One set of arrays, or a set in each of several groups, such as `episode_0`, `episode_1`."""
    source = Source(format, [], Notes())
    groups = {name.rpartition("/")[0] for name in names if _role(name.split("/")[-1]) == "actions"}
    if "" in groups or not groups:
        log = _read_log({name: open_array(name) for name in names}, source)
        source.logs, source.transitions = [log], len(log.actions)
        return source

    inside: dict[str, list[str]] = defaultdict(list)
    for name in names:
        parents = (name[: slash.start()] for slash in re.finditer("/", name))
        inside[next((parent for parent in parents if parent in groups), "")].append(name)
    shared = inside.pop("", [])

    def read_group(group: str) -> Log:
        own = {name.removeprefix(f"{group}/"): open_array(name) for name in inside[group]}
        log = _read_log({name: open_array(name) for name in shared} | own, source)
        log.ends[-1:] = True
        return log

    first, *others = sorted(inside, key=lambda name: (len(name), name))
    source.logs = chain([read_group(first)], map(read_group, others))
    return source


def _role(name: str) -> str | None:
    return (role_of(name) or (0, None))[1]


def _read_log(arrays: Mapping[str, Any], source: Source) -> Log:
    """Also fills in what the arrays say of the source."""
    roles, notes = Roles(arrays), source.notes
    unwritten = _unwritten(roles.observations, roles.rows)
    values = roles.read_columns()
    ending = endings.find_endings(values, roles.rows, notes)
    evidence = values.keys() & {*endings.FLAGS, *endings.COUNTERS, *endings.LISTS}
    if roles.next_observations is None and evidence == {"terminals"}:
        _check_unknown_flags(roles.unused, ending.ends)
    notes.ignored("arrays", roles.unused.keys() - _D3RLPY_SETTINGS)
    log = Log(
        roles.observations, values["actions"], values["rewards"], ending.terminals, ending.ends
    )
    log.next_observations, log.unplayed = roles.next_observations, unwritten
    log.cuts, log.midway = ending.cuts, ending.midway
    check_lengths(log)
    if {"is_first", "is_last", "is_terminal"} <= arrays.keys() and not log.rewards[log.ends].any():
        notes.add("as in RLDS, each episode's last row is read as its final observation")
        log = without_last_rows(log)
    elif (resets := reset_rows(log)).any():
        notes.add("the row after an ending is a vector environment's reset, and holds no play")
        log.unplayed = resets if unwritten is None else resets | unwritten

    source.num_actions = roles.one_hot_width
    source.time_limits_are_terminals = not values.keys() & {"terminals", "timeouts"}
    source.episodes_are_lives |= ending.are_lives
    if _returns_differ(log, values.get("episode_returns")):
        source.rewards_clipped = True
    _name_environment(source, roles.env_names)
    return log


def without_last_rows(log: Log) -> Log:
    """For logs in which an episode's last row holds only its final observation."""
    last = log.ends.copy()
    last[-1:] = True
    if (last & np.append(True, last[:-1])).any():
        raise UserError("it has an episode of only a final observation")
    kept = np.flatnonzero(~last)
    terminals, ends = (log.terminals & last)[kept + 1], last[kept + 1]
    return Log(log.observations, log.actions[kept], log.rewards[kept], terminals, ends)


def _unwritten(observations: Any, rows: int) -> np.ndarray | None:
    """Rows of an HDF5 array whose chunks were never stored. They read as zeros."""
    if not isinstance(observations, h5py.Dataset) or not rows:
        return None
    if not observations.id.get_storage_size():
        raise UserError("its observations were never written")
    if observations.chunks is None or len(observations) > rows + 1:
        return None
    unwritten, size = np.ones(rows, bool), observations.chunks[0]
    observations.id.chunk_iter(
        lambda chunk: unwritten[chunk.chunk_offset[0] :][:size].fill(False),
    )
    return unwritten


def _check_unknown_flags(unused: dict[str, Any], ends: np.ndarray) -> None:
    """With nothing else to mark time limits, rare flags of an unknown name may be those."""
    for name, array in unused.items():
        if columns.is_column(array) and array.shape[0] == len(ends) and not _NO_ENDING.search(name):
            numbers = columns.column(name, array)
            marks = (numbers != 0) & ~ends & ~np.append(True, ends[:-1])
            is_rare = numbers.mean() <= 0.1 and not (marks[1:] & marks[:-1]).any()
            if columns.is_binary(numbers) and marks.any() and is_rare:
                raise UserError(
                    f"{name} flags rows inside episodes, and nothing marks time limits; name it "
                    "timeouts if it ends episodes, or else add timeouts that are all 0"
                )


def _returns_differ(log: Log, returns: np.ndarray | None) -> bool:
    """Whether the scores that it lists for its episodes are not the sums of its rewards."""
    earned = np.diff(np.cumsum(log.rewards, dtype=float)[log.ends], prepend=0)
    if returns is None or len(returns) != len(earned):
        return False
    return not np.allclose(earned, returns, rtol=1e-3, atol=1e-3)


def _name_environment(source: Source, names: list[str]) -> None:
    names = [*names, source.env] if source.env else names
    if len({game_named_in(name) or name for name in names}) > 1:
        raise UserError(f"it names several environments: {', '.join(names)}")
    source.env = max(names, key=len, default=None)
    if source.env and game_named_in(source.env):
        with suppress(UserError):  # an id that no protocol matches leaves it to the user
            source.protocol = protocol_of(source.env)
        source.says_protocol = bool(source.protocol)
