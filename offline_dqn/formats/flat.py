"""D4RL-style logs, in HDF5, in NPZ or in memory: arrays with a row a step."""

import zipfile
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from offline_dqn.envs.games import game_named_in
from offline_dqn.envs.protocol import protocol_of
from offline_dqn.errors import UserError
from offline_dqn.formats import columns, endings
from offline_dqn.formats.continuity import check_lengths
from offline_dqn.formats.lazy_arrays import NpyRows
from offline_dqn.formats.source import Log, Notes, Source, check_size
from offline_dqn.formats.spellings import role_of
from offline_dqn.storage.hdf5 import member

_OBSERVED = ("observations", "next_observations")
_REQUIRED = (["observations"], ["actions"], ["rewards", "raw_rewards"], ["terminals", "dones"])
_STEP_ROLES = ("actions", "rewards", "raw_rewards", "goes_on", *endings.FLAGS)
_D3RLPY_SETTINGS = {"version", "discrete_action", "create_mask", "mask_size"}
_MAX_ARRAYS = 10_000


def read_hdf5(file: h5py.File, format: str = "flat HDF5") -> Source:
    names: list[str] = []
    file.visit_links(lambda name: names.append(name) or len(names) > _MAX_ARRAYS or None)
    members = {name: member(file, name) for name in names}
    arrays = {name: each for name, each in members.items() if isinstance(each, h5py.Dataset)}
    texts = {name: np.array(text) for name, text in file.attrs.items() if isinstance(text, str)}
    return read_arrays(format, texts | arrays)


def read_npz(path: Path, files: ExitStack) -> Source:
    archive = files.enter_context(zipfile.ZipFile(path))
    names = [name for name in archive.namelist() if name.endswith(".npy")][:_MAX_ARRAYS]
    arrays = {name[:-4]: NpyRows(files.enter_context(archive.open(name))) for name in names}
    return read_arrays("NPZ", arrays)


def in_memory(values: Mapping[Any, Any], prefix: str = "") -> dict[str, np.ndarray]:
    """Arrays, lists or tensors, in dictionaries that may be nested, by their path."""
    arrays = {}
    for name, each in values.items():
        if isinstance(each, Mapping):
            arrays |= in_memory(each, f"{prefix}{name}/")
            continue
        try:
            plain = each.detach().cpu() if hasattr(each, "detach") else each
            arrays[f"{prefix}{name}"] = np.asarray(plain)
        except ValueError:
            raise UserError(
                f"the rows of {prefix}{name} differ in shape; concatenate its episodes"
            ) from None
    return arrays


def read_arrays(format: str, arrays: Mapping[str, Any]) -> Source:
    notes = Notes()
    found, unused = _by_role(arrays)
    for roles in _REQUIRED:
        if not found.keys() & {*roles, *(["goes_on"] if "dones" in roles else [])}:
            listing = ", ".join(list(arrays)[:20]) or "none"
            raise UserError(f"it has no {roles[0]}; its arrays are: {listing}")
    observations, next_observations = (_observations(found[role], unused) for role in _OBSERVED)
    [(_, logged_actions), *_] = found["actions"].items()
    rows = logged_actions.shape[0] if logged_actions.shape else 0
    check_size(rows)
    unwritten = _unwritten(observations, rows)
    values = _values(found, rows, unused)
    rewards = values.get("raw_rewards", values.get("rewards"))
    if "raw_rewards" in values:
        unused |= found["rewards"]

    ending = endings.find_endings(values, rows, notes)
    says_timeouts = values.keys() & {
        "timeouts",
        "dones",
        "firsts",
        *endings.COUNTERS,
        *endings.LISTS,
    }
    if next_observations is None and not says_timeouts:
        _check_unknown_flags(unused, ending.ends)
    notes.ignored("arrays", unused.keys() - _D3RLPY_SETTINGS)
    log = Log(observations, values["actions"], rewards, *ending[:2], next_observations)
    log.cuts, log.midway, log.unwritten = ending.cuts, ending.midway, unwritten
    check_lengths(log)
    is_rlds = {"isfirst", "islast", "isterminal"} <= {name.replace("_", "") for name in arrays}
    if is_rlds and not rewards[log.ends].any():
        notes.add("as in RLDS, each episode's last row is read as its final observation")
        log = without_last_rows(log)

    source = Source(format, [log], notes, rows, num_actions=columns.one_hot_width(logged_actions))
    source.time_limits_are_terminals = not values.keys() & {"terminals", "timeouts"}
    source.episodes_are_lives = ending.are_lives
    source.rewards_clipped = _returns_differ(log, values.get("episode_returns")) or None
    _read_environment(source, found["env"])
    return source


def without_last_rows(log: Log) -> Log:
    """For logs in which an episode's last row holds only its final observation."""
    last = log.ends.copy()
    last[-1:] = True
    if (last & np.append(True, last[:-1])).any():
        raise UserError("it has an episode of only a final observation")
    kept = np.flatnonzero(~last)
    terminals, ends = (log.terminals & last)[kept + 1], last[kept + 1]
    return Log(log.observations, log.actions[kept], log.rewards[kept], terminals, ends)


def _by_role(arrays: Mapping[str, Any]) -> tuple[dict[str, dict[str, Any]], dict[str, Any]]:
    """For each role its arrays by name, the likeliest first; and those with no role."""
    ranked, unused = [], {}
    for name, array in arrays.items():
        *groups, leaf = name.split("/")
        group = role_of(groups[0]) if groups else None
        role = group if group and group[1] in _OBSERVED else role_of(leaf)
        if role is None:
            unused[name] = array
        else:
            ranked.append((len(groups) if role is not group else 0, role, name))
    found: dict[str, dict[str, Any]] = defaultdict(dict)
    for depth, (_, role), name in sorted(ranked):
        # What `infos` holds is evidence about endings, but not the steps themselves.
        rival = depth and role in (*_OBSERVED, "actions", "rewards") and role in found
        (unused if rival else found[role])[name] = arrays[name]
    return found, unused


def _observations(candidates: dict[str, Any], unused: dict[str, Any]) -> Any:
    """One array, or the dictionary that is spread over `observations/...`."""
    if not candidates:
        return None
    first = next(iter(candidates))
    group = first.partition("/")[0]
    if group == first or role_of(group) is None:
        unused |= {name: array for name, array in candidates.items() if name != first}
        return candidates[first]
    entries = {}
    for name, array in candidates.items():
        if name.startswith(f"{group}/") and array.dtype.kind in "biuf":
            entries[name.partition("/")[2]] = array
        else:
            unused[name] = array
    return entries


def _values(
    found: dict[str, dict[str, Any]], rows: int, unused: dict[str, Any]
) -> dict[str, np.ndarray]:
    """The columns by role. Two names for one thing must agree."""
    values: dict[str, np.ndarray] = {}
    names: dict[str, str] = {}
    for role, arrays in found.items():
        for name, array in arrays.items() if role not in (*_OBSERVED, "env") else ():
            read = _read(role, name, array, rows, found)
            if read is None or (read[0] in values and read[0] not in _STEP_ROLES):
                unused[name] = array
            elif read[0] not in values:
                values[read[0]], names[read[0]] = read[1], name
            elif not np.array_equal(values[read[0]], read[1], equal_nan=True):
                if "clipped" not in name.lower():
                    raise UserError(f"{names[read[0]]} and {name} disagree; remove the wrong one")
                unused[name] = array
    if not values.keys() & {"terminals", "dones"}:
        raise UserError("it has no terminals with a flag for each row")
    return values


def _read(
    role: str, name: str, array: Any, rows: int, found: dict[str, dict[str, Any]]
) -> tuple[str, np.ndarray] | None:
    """The role that an array turns out to have, and its values; None if it has none after all."""
    if role == "actions":
        return role, columns.action_column(name, array)
    if role in ("rewards", "raw_rewards"):
        return role, columns.column(name, array)
    if role == "cursor":
        is_number = array.shape in ((), (1,)) and array.dtype.kind in "iu"
        return (role, np.array([_only_value(array)])) if is_number else None
    if role not in ("terminals", "timeouts") and not columns.is_column(array):
        return None
    numbers = columns.column(name, array)
    if len(numbers) != rows:
        if role in endings.FLAGS and (role != "dones" or columns.is_binary(numbers)):
            raise UserError(
                f"its arrays have unequal lengths: actions {rows:,}, {name} {len(numbers):,}"
            )
        role = {"dones": "episode_stops"}.get(role, role)
        return (role, numbers) if role in (*endings.LISTS, "episode_returns") else None
    if role == "goes_on":  # a mask beside real flags could be anything
        return None if found.get("terminals") else ("terminals", numbers == 0)
    if role in endings.FLAGS:
        return role, columns.flags(name, numbers)
    return (role, numbers) if role in (*endings.COUNTERS, "lives") else None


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
        if columns.is_column(array) and array.shape[0] == len(ends):
            numbers = columns.column(name, array)
            marks = (numbers != 0) & ~ends & ~np.append(True, ends[:-1])
            if columns.is_binary(numbers) and marks.any() and numbers.mean() <= 0.1:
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


def _read_environment(source: Source, candidates: dict[str, Any]) -> None:
    names = []
    for key, array in candidates.items():
        in_hdf5 = isinstance(array, h5py.Dataset) and h5py.check_string_dtype(array.dtype)
        if (in_hdf5 or array.dtype.kind in "SU") and array.shape in ((), (1,)):
            text = _only_value(array)
            names.append(text.decode() if isinstance(text, bytes) else str(text))
        else:
            source.notes.ignored("arrays", [key])
    if len({game_named_in(name) or name for name in names}) > 1:
        raise UserError(f"it names several environments: {', '.join(names)}")
    source.env = max(names, key=len, default=None)
    if source.env and game_named_in(source.env):
        with suppress(UserError):  # an id that no protocol matches leaves it to the user
            source.protocol = protocol_of(source.env)
        source.says_protocol = bool(source.protocol)


def _only_value(array: Any) -> Any:
    return np.asarray(array[:] if isinstance(array, NpyRows) else array[()]).item()
