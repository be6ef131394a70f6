"""Dopamine replay checkpoints, of which the DQN Replay Dataset is a series.

Each is a snapshot of a ring: step i of the run is in row `i % capacity`, and `add_count` steps had
been added. Reading the steps that each snapshot adds to the one before gives back the run. DQN
Replay's were taken one row before the ring's end, so that its last row belongs before row 0.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from enum import Enum, auto
from pathlib import Path

import numpy as np
from zlib_ng import gzip_ng

from offline_dqn.envs.protocol import STACK
from offline_dqn.errors import UserError
from offline_dqn.formats import columns
from offline_dqn.formats.lazy_arrays import NpyRows
from offline_dqn.formats.named_games import game_in_names
from offline_dqn.formats.source import Log, Notes, Source, blocks, check_episode_length, check_size
from offline_dqn.storage.episode import EndReason

_STORES = ("observation", "action", "reward", "terminal")
_OTHERS = ("add_count", "invalid_range", "episode_end_indices")
# d4rl-atari drops the number from each name, and keeps each checkpoint in a folder of that number.
_FILE = re.compile(rf"(?:.*_)??({'|'.join(_STORES + _OTHERS)})(?:_ckpt\.(\d+))?\.gz")
_PADDING = STACK - 1
_MAX_CAPACITY = 50_000_000
_UNWRITTEN_ROWS = 1000
Checkpoints = dict[int, dict[str, Path]]
_Row = tuple[np.ndarray, int, float, bool]


class _Seam(Enum):
    GAP = auto()
    UNCOUNTED = auto()
    """Between files with no add_count, where a whole lap may have gone unsaved."""


def checkpoints_in(folder: Path) -> Checkpoints:
    found: Checkpoints = defaultdict(dict)
    for path in sorted([*folder.glob("*.gz"), *folder.glob("[0-9]*/*.gz")]):
        if match := _FILE.fullmatch(path.name):
            number = match[2] or (path.parent.name if path.parent.name.isdecimal() else "0")
            if path.parent == folder or not match[2]:
                found[int(number)][match[1]] = path
    return dict(sorted(found.items()))


def read(checkpoints: Checkpoints) -> Source:
    notes = Notes()
    files = [path for each in checkpoints.values() for path in each.values()]
    game = game_in_names(files, lambda path: path.parts[-4:-3] if _is_published(path) else ())
    ring = _Ring(checkpoints, notes)
    is_dqn_replay = _is_published(files[0]) or ring.looks_like_dqn_replay()
    # Newer versions end an episode at a time limit with padding alone. They list those rows in a
    # pickle, which is never opened.
    padding_ends_episodes = any("episode_end_indices" in each for each in checkpoints.values())
    logs = _episodes(ring.rows(), padding_ends_episodes, notes)
    source = Source("Dopamine", logs, notes, env=game, says_protocol=is_dqn_replay)
    source.rewards_clipped = source.time_limits_are_terminals = True
    source.older_roms = is_dqn_replay
    return source


def _is_published(path: Path) -> bool:
    """Whether it lies in `Game/run/replay_logs`, or in d4rl-atari's `Game/run/number`."""
    return path.parent.name == "replay_logs" or (
        path.parent.name.isdecimal() and "_ckpt." not in path.name
    )


class _Ring:
    """A series of snapshots, read as the run that they were taken of."""

    def __init__(self, checkpoints: Checkpoints, notes: Notes) -> None:
        self._notes, self._whole = notes, {}
        for number, files in checkpoints.items():
            if lacking := [name for name in _STORES if name not in files]:
                notes.add(f"checkpoint {number} is dropped, as its {lacking[0]} file is missing")
            else:
                self._whole[number] = files
        absent = max(checkpoints) + 1 - len(checkpoints) if len(checkpoints) > 1 else 0
        notes.count("checkpoints that are missing from its series", absent)
        self._read_to = 0
        self._earlier: np.ndarray | None = None
        self._last_row_comes_first = False

    def looks_like_dqn_replay(self) -> bool:
        for files in self._whole.values():
            with gzip_ng.open(files["action"]) as stream:
                capacity = len(NpyRows(stream))
            if "add_count" not in files or (_numbers(files["add_count"])[0] + 1) % capacity == 0:
                return True
        return False

    def rows(self) -> Iterator[_Row | _Seam]:
        """Each step once and in order."""
        for number, files in self._whole.items():
            with ExitStack() as stack:
                arrays = [NpyRows(stack.enter_context(gzip_ng.open(files[n]))) for n in _STORES]
                yield from self._new_rows(number, files, arrays[0], arrays[1:])
                for array in arrays:
                    array.check_rest()

    def _new_rows(
        self, number: int, files: dict[str, Path], frames: NpyRows, others: list[NpyRows]
    ) -> Iterator[_Row | _Seam]:
        capacity = len(frames)
        check_size(capacity, _MAX_CAPACITY, "rows in one checkpoint")
        if any(len(array) != capacity for array in others):
            raise UserError(f"checkpoint {number} has arrays of unequal lengths")
        values = [columns.column(*each) for each in zip(_STORES[1:], others, strict=True)]
        table = np.stack(values, 1)
        if "add_count" in files:
            oldest, end = self._counted(int(_numbers(files["add_count"])[0]), table)
        else:
            self._notes.add("it has no add_count, so the order of its rows was worked out")
            oldest, end = self._uncounted(number, files, frames, table)
            yield _Seam.UNCOUNTED
        if oldest > self._read_to:
            self._notes.count("gaps in its steps, where episodes were cut", self._read_to > 0)
            yield _Seam.GAP
        step = max(oldest, self._read_to)
        while step < end:
            first = step % capacity
            for rows in blocks(first, min(first + end - step, capacity)):
                yield from zip(frames[rows], *(each[rows].tolist() for each in values), strict=True)
                step += rows.stop - rows.start
        if number == 0 and end == capacity - 1:  # a run's first file has no last row yet
            self._last_row_comes_first = not frames[end:].any()
        self._read_to, self._earlier = max(end, self._read_to), table

    def _counted(self, end: int, table: np.ndarray) -> tuple[int, int]:
        """The steps of the run that a snapshot holds."""
        capacity = len(table)
        if end < capacity and self._read_to >= end:  # a run's last file counts only its own lap
            cursor = end
            end = self._read_to + (cursor - self._read_to) % capacity
            if self._earlier is None or (table[cursor:-1] != self._earlier[cursor:-1]).any():
                end += 2 * capacity  # the lap that it overwrote is not the one last read
        return max(0, end - capacity), end

    def _uncounted(
        self, number: int, files: dict[str, Path], frames: NpyRows, table: np.ndarray
    ) -> tuple[int, int]:
        capacity, terminals = len(table), table[:, 2] != 0
        cursor = None
        if "invalid_range" in files:  # it ends with the cursor and the rows that its stack spans
            cursor = int(_numbers(files["invalid_range"])[-STACK])
        elif self._earlier is not None and self._earlier.shape == table.shape:
            cursor = _where_the_run_ended(table, self._earlier)
        lap = (number + 1) * capacity
        if cursor is not None and cursor != capacity - 1:
            if self._earlier is None:
                return lap + cursor, lap + cursor + capacity
            return self._counted(cursor, table)
        in_place = cursor is not None or self._last_row_comes_first
        if not in_place and terminals[-1] and frames[:1].any():  # padding would follow it in row 0
            start = self._read_to + capacity - self._read_to % capacity
            return start, start + capacity
        is_last = number == max(self._whole) and self._earlier is not None
        if is_last and np.array_equal(table, self._earlier):  # type: ignore[arg-type]
            self._notes.add(f"checkpoint {number} is dropped, as it repeats the one before")
            return 0, 0
        if in_place:
            return max(0, lap - 1 - capacity), lap - 1
        self._notes.count("last rows of files, dropped since their place is unknown", number > 0)
        return lap - capacity, lap - 1


def _where_the_run_ended(table: np.ndarray, earlier: np.ndarray) -> int | None:
    """A run ends with an episode; the rest of its last file is left from the lap before."""
    changed = np.flatnonzero((table[:-1] != earlier[:-1]).any(1))
    if not len(changed):
        return 0 if (table[-1] != earlier[-1]).any() else None
    ends = np.flatnonzero(table[:-2, 2]) + 1
    stale = ends[ends > changed[-1]]
    return int(stale[0]) if len(stale) else None


def _numbers(path: Path) -> np.ndarray:
    with gzip_ng.open(path) as stream:
        return NpyRows(stream)[:64].reshape(-1)


def _episodes(
    rows: Iterator[_Row | _Seam], padding_ends_episodes: bool, notes: Notes
) -> Iterator[Log]:
    steps: list[_Row] = []
    padding = blanks = 0  # blank rows before the episode, and at its end so far
    opening: np.ndarray | None = None  # a game's first frame is always the same
    after_seam = False

    def cut(terminal: bool, ended: bool, **stated: object) -> Iterator[Log]:
        nonlocal steps, padding, blanks
        notes.count("rows that were never written, dropped", max(0, padding - _PADDING))
        if steps:
            frames, actions, rewards, _ = map(np.array, zip(*steps, strict=True))
            steps = []
            yield Log.of_episode(frames, actions, rewards, terminal, padding > 0, ended, **stated)
        padding = blanks = 0

    for row in rows:
        if isinstance(row, _Seam):
            after_seam = row is _Seam.UNCOUNTED
            yield from cut(False, False) if row is _Seam.GAP else ()
            continue
        blank = not (any(row[1:]) or row[0].any())
        # A lap goes unsaved only when an episode begins at its end.
        if after_seam and steps and (blank or opening is None or np.array_equal(row[0], opening)):
            notes.count("gaps in its steps, where episodes were cut")
            yield from cut(False, False)
        after_seam = False
        if blank and not steps:
            padding += 1
            continue
        opening = row[0] if padding and not steps else opening
        steps.append(row)
        blanks = blanks + 1 if blank else 0
        if row[3]:
            yield from cut(True, True)
        elif padding_ends_episodes and blanks == _PADDING:
            del steps[-_PADDING:]
            yield from cut(False, True, **({"end_reason": EndReason.TIME_LIMIT} if padding else {}))
            padding = _PADDING
        elif blanks == _UNWRITTEN_ROWS:
            del steps[-blanks:]
            yield from cut(False, False)
            padding = _UNWRITTEN_ROWS + _PADDING
        check_episode_length(len(steps))
    yield from cut(False, False)
