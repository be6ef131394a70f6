"""What each array of a flat log is for, by its name and then by its values."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np

from offline_dqn.envs.games import game_named_in
from offline_dqn.errors import UserError
from offline_dqn.formats import columns, endings
from offline_dqn.formats.frames import arrays_in
from offline_dqn.formats.source import check_size

# Without case, punctuation or a plural's "s". The first that a log has is the one used.
_SPELLINGS = {
    "observations": "observation obs state frame image pixel screen s o ot",
    "next_observations": (
        "nextobservation nextobs obsnext observationnext nextstate statenext nextframe newobs "
        "newstate obs2 obstp1 otp1 sprime s2"
    ),
    "actions": "action act ac a at",
    "raw_rewards": "unclippedreward rawreward rewardraw originalreward",
    "rewards": "reward rew r rt clippedreward",
    "terminals": "terminal termination terminated terminate isterminal isterminated gameover term",
    "timeouts": (
        "timeout truncation truncated truncate trunc istruncated istimeout timelimit timedout "
        "timelimittruncated"
    ),
    "dones": "done isdone donesfloat episodeterminal episodeend endofepisode islast last end",
    "goes_on": "discount notdone nonterminal notterminal mask continue",
    "firsts": "isfirst first episodestart isinit",
    "episode_ids": (
        "episodeid episode episodeindex episodeidx episodenumber epid trajid trajectoryid "
        "trajectory trajidx"
    ),
    "emulator_ids": "envidx envindex workerid",
    "timesteps": "timestep step stepindex stepidx stepcount episodestep t",
    "episode_lengths": "episodelength eplength eplen trajlength length",
    "episode_stops": "doneidx doneindice",
    "episode_returns": "episodereturn episodescore epreturn",
    "lives": "live alelive",
    "cursor": "pos ptr cursor",
    "env": "game gamename env envid envname environment",
}
_ROLES = {
    spelling: (rank, role)
    for role, spellings in _SPELLINGS.items()
    for rank, spelling in enumerate(spellings.split())
}
_OBSERVED = ("observations", "next_observations")
_REQUIRED = (
    ["observations"],
    ["actions"],
    ["rewards", "raw_rewards"],
    ["terminals", "dones", "goes_on"],
)


def role_of(name: str) -> tuple[int, str] | None:
    """What an array of this name holds, after how common that spelling is."""
    bare = re.sub(r"[^a-z0-9]", "", name.lower())
    forms = (bare, bare.removesuffix("s"), bare.removesuffix("buf").removesuffix("s"))
    return next((_ROLES[form] for form in forms if form in _ROLES), None)


class Roles:
    """A log's observations, its columns by role, and the arrays that are left over."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        self.unused: dict[str, Any] = {}
        self._named = self._by_name(arrays)
        for roles in _REQUIRED:
            if not self._named.keys() & roles:
                listing = ", ".join(list(arrays)[:20]) or "none"
                raise UserError(f"it has no {roles[0]}; its arrays are: {listing}")
        actions = next(iter(self._named["actions"].values()))
        self.rows = actions.shape[0] if actions.shape else 0
        check_size(self.rows)
        self.one_hot_width = columns.one_hot_width(actions)
        self.observations, self.next_observations = map(self._observations, _OBSERVED)
        if not all(array.shape for array in arrays_in(self.observations)):
            raise UserError("its observations should have a row for each step")
        self.env_names: list[str] = []

    def read_columns(self) -> dict[str, np.ndarray]:
        """Two names for one thing must agree."""
        values: dict[str, np.ndarray] = {}
        names: dict[str, str] = {}
        for named_role in sorted(self._named.keys() - _OBSERVED, key=list(_SPELLINGS).index):
            for name, array in self._named[named_role].items():
                role, read = self._read(named_role, name, array, values)
                if role == "env":
                    self.env_names.append(read)
                elif read is None or (role in values and not _must_agree(role, name)):
                    self.unused[name] = array
                elif role not in values:
                    values[role], names[role] = read, name
                elif not np.array_equal(values[role], read, equal_nan=True):
                    raise UserError(f"{names[role]} and {name} disagree; remove the wrong one")
        if "raw_rewards" in values:
            values["rewards"] = values.pop("raw_rewards")
            self.unused |= self._named["rewards"]
        if not values.keys() & {"terminals", "dones"}:
            raise UserError("it has no terminals with a flag for each row")
        return values

    def _by_name(self, arrays: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        """For each role its arrays, the likeliest first."""
        ranked = []
        for name, array in arrays.items():
            *groups, leaf = name.split("/")
            group = role_of(groups[0]) if groups else None
            if group and group[1] in _OBSERVED:
                ranked.append((0, group, name))
            elif role := role_of(leaf):
                ranked.append((len(groups), role, name))
            else:
                self.unused[name] = array
        named: dict[str, dict[str, Any]] = defaultdict(dict)
        for depth, (_, role_name), name in sorted(ranked):
            # What `infos` holds is evidence about endings, but not the steps themselves.
            is_rival = (
                depth and role_name in (*_OBSERVED, "actions", "rewards") and role_name in named
            )
            (self.unused if is_rival else named[role_name])[name] = arrays[name]
        return named

    def _observations(self, role: str) -> Any:
        """One array, or the dictionary that is spread over `observations/...`."""
        candidates = self._named.get(role)
        if not candidates:
            return None
        first = next(iter(candidates))
        group = first.partition("/")[0]
        if group == first or role_of(group) is None:
            self.unused |= {name: array for name, array in candidates.items() if name != first}
            return candidates[first]
        entries = {}
        for name, array in candidates.items():
            if name.startswith(f"{group}/") and array.dtype.kind in "biuf":
                entries[name.partition("/")[2]] = array
            else:
                self.unused[name] = array
        if not entries:
            raise UserError(f"its {group} hold no numbers")
        return entries

    def _read(
        self, role: str, name: str, array: Any, values: dict[str, np.ndarray]
    ) -> tuple[str, Any]:
        """The role that an array turns out to have, and its values; None if it has none."""
        if role == "actions":
            return role, columns.action_column(name, array)
        if role in ("rewards", "raw_rewards"):
            return role, columns.column(name, array)
        if role in ("cursor", "env") and array.shape in ((), (1,)):
            return _single_value(role, array)
        is_needed = (
            role in ("terminals", "timeouts") and array.shape
        )  # `time_limit` may be a number
        if not (is_needed or columns.is_column(array)):
            return "", None
        numbers = columns.column(name, array)
        if len(numbers) != self.rows:
            if role in endings.FLAGS and (role != "dones" or columns.is_binary(numbers)):
                listing = f"actions {self.rows:,}, {name} {len(numbers):,}"
                raise UserError(f"its arrays have unequal lengths: {listing}")
            role = {"dones": "episode_stops"}.get(role, role)
            return (role, numbers) if role in (*endings.LISTS, "episode_returns") else ("", None)
        if role in endings.FLAGS:
            return role, columns.flags(name, numbers)
        if role == "goes_on" and "terminals" not in values:
            # Beside dones, it may only say which rows were written, or what gamma was.
            agrees = "dones" not in values or (values["dones"] & (numbers == 0)).any()
            never_over = "mask" not in name.lower() and (numbers == 1).all()
            return "terminals", numbers == 0 if agrees or never_over else None
        role = {"env": "emulator_ids"}.get(role, role)
        counts = role in (*endings.COUNTERS, "lives") and numbers.any() and not (numbers % 1).any()
        return (role, numbers.astype(np.int64)) if counts else ("", None)


def _must_agree(role: str, name: str) -> bool:
    return role in ("actions", "rewards", *endings.FLAGS) and "clipped" not in name.lower()


def _single_value(role: str, array: Any) -> tuple[str, Any]:
    if array.dtype.hasobject and not isinstance(array, h5py.Dataset):
        return "", None
    value = np.asarray(
        array[()] if isinstance(array, h5py.Dataset | np.ndarray) else array[:]
    ).item()
    value = value.decode() if isinstance(value, bytes) else value
    if role == "cursor":
        return (role, np.array([value])) if isinstance(value, int) else ("", None)
    is_name = isinstance(value, str) and (game_named_in(value) or re.search(r"-v\d+$", value))
    return (role, value) if is_name else ("", None)
