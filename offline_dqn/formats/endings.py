"""Where a flat log's episodes end, by every array that can tell."""

from typing import NamedTuple

import numpy as np

from offline_dqn.errors import UserError
from offline_dqn.formats.source import Notes

FLAGS = ("terminals", "timeouts", "dones", "firsts")
COUNTERS = ("episode_ids", "emulator_ids", "timesteps")
LISTS = ("episode_lengths", "episode_stops")


class Endings(NamedTuple):
    """The masks are those of `Log`."""

    terminals: np.ndarray
    ends: np.ndarray
    cuts: np.ndarray
    midway: np.ndarray
    are_lives: bool


def find_endings(arrays: dict[str, np.ndarray], rows: int, notes: Notes) -> Endings:
    """`arrays` are by role, and flags among them are already boolean."""
    terminals, ends, are_lives = _flagged(arrays, rows, notes)
    cuts, midway = np.zeros((2, rows), bool)
    flagged = ends.copy()
    if "firsts" in arrays:
        ends[:-1] |= arrays["firsts"][1:]
    for role in LISTS:
        if role in arrays:
            if role == "episode_lengths" and _counted_otherwise(arrays[role], flagged):
                notes.add("its episode lengths are in other units or order, so its flags decide")
            else:
                ends[_listed_stops(arrays[role], role, rows, flagged) - 1] = True
    if "timesteps" in arrays:
        _mark_jumps(arrays["timesteps"], ends, cuts, midway)
    if "episode_ids" in arrays:
        stopped = _mark_changes(arrays["episode_ids"], ends, cuts, midway)
        ends[stopped] = True
    if "emulator_ids" in arrays:
        stopped = _mark_changes(arrays["emulator_ids"], ends, cuts, midway)
        cuts[stopped] = True
    if "cursor" in arrays and 0 < (cursor := int(arrays["cursor"][0])) < rows:
        cuts[cursor - 1] = midway[cursor] = True  # a ring's newest row, and then its oldest
        midway[0] |= flagged[cursor:].any()
    if "lives" in arrays:
        lives = arrays["lives"]
        are_lives |= bool((terminals[:-1] & (lives[1:] > 0) & (lives[1:] < lives[0])).any())
    if are_lives:
        notes.add("its terminals end only parts of a game, so returns are not shown as scores")
    return Endings(terminals, ends, cuts & ~ends, midway, are_lives)


def _flagged(
    arrays: dict[str, np.ndarray], rows: int, notes: Notes
) -> tuple[np.ndarray, np.ndarray, bool]:
    timeouts = arrays.get("timeouts", np.zeros(rows, bool))
    if "terminals" not in arrays:
        return arrays["dones"] & ~timeouts, arrays["dones"] | timeouts, False
    terminals = arrays["terminals"]
    if timeouts.sum() > 1 and terminals[timeouts].all():
        notes.add("every timeout is also flagged terminal, and is read as a timeout")
        terminals = terminals & ~timeouts
    if "dones" not in arrays:
        return terminals, terminals | timeouts, False
    ends = arrays["dones"] | timeouts
    # d3rlpy 1 sets `terminals` on the row before the last as well.
    early = terminals & ~ends & np.append((terminals & ends)[1:], False)
    notes.count("terminal flags one row before the episode's own, ignored", early.sum())
    terminals = terminals & ~early
    return terminals, ends | terminals, bool((terminals & ~ends).any())


def _counted_otherwise(listed: np.ndarray, flagged: np.ndarray) -> bool:
    """Whether they are the flagged episodes', but in frames, observations or order of ending."""
    own = np.diff(np.flatnonzero(flagged), prepend=-1)
    if len(own) != len(listed) or np.array_equal(own, listed):
        return False
    return bool((listed >= 2 * own).all() or not np.ptp(np.sort(listed) - np.sort(own)))


def _listed_stops(values: np.ndarray, role: str, rows: int, flagged: np.ndarray) -> np.ndarray:
    stops = values.astype(np.int64)
    if role == "episode_lengths":
        stops = stops.cumsum()
    elif len(stops) and stops.max() < rows and (stops[-1] == rows - 1 or flagged[stops].any()):
        stops += 1  # they are last rows, and not the rows after
    if ((stops < 1) | (stops > rows)).any():
        raise UserError(f"its {role} do not fit its {rows:,} rows; correct or remove them")
    flagged_stops = np.flatnonzero(flagged[: stops.max(initial=0)]) + 1
    if not (np.isin(flagged_stops, stops).all() or flagged[stops[:-1] - 1].all()):
        raise UserError(f"its {role} and its flags disagree; remove the wrong one")
    return stops


def _mark_jumps(steps: np.ndarray, ends: np.ndarray, cuts: np.ndarray, midway: np.ndarray) -> None:
    strides = np.diff(steps)
    if not strides[~ends[:-1]].any():  # it says when each episode was played
        return
    usual = max(1, np.median(strides)) if len(strides) else 1
    jumps, restarts = (strides != usual) & ~ends[:-1], steps[1:] == steps.min()
    ends[:-1] |= jumps & restarts
    cuts[:-1] |= jumps
    midway[1:] |= jumps & ~restarts


def _mark_changes(
    ids: np.ndarray, ends: np.ndarray, cuts: np.ndarray, midway: np.ndarray
) -> np.ndarray:
    """Cut where an id leaves off and later goes on. Returns the other rows where one stops."""
    starts = np.flatnonzero(np.diff(ids, prepend=ids[:1] + 1))
    lasts = np.append(starts[1:], len(ids))[: len(starts)] - 1
    by_id = np.argsort(ids[starts], kind="stable")
    earlier, later = by_id[:-1], by_id[1:]
    resumed = (ids[starts[earlier]] == ids[starts[later]]) & ~ends[lasts[earlier]]
    cuts[lasts[earlier[resumed]]] = midway[starts[later[resumed]]] = True
    return np.setdiff1d(lasts[:-1], lasts[earlier[resumed]])
