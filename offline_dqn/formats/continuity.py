"""Which rows of a log were written, and which follow from the row before."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from offline_dqn.errors import UserError
from offline_dqn.formats.frames import ToStacks, arrays_in, take
from offline_dqn.formats.source import Log, blocks

_LONG_IDLE_ROWS = 16


class Stretch(NamedTuple):
    """Rows of one episode that follow on from each other. Rows in no stretch were never written."""

    start: int
    frames: np.ndarray
    next_frame: np.ndarray | None
    """What came after its last row, if the log says."""
    joined: bool
    """Whether it goes on from the stretch before."""
    padded: bool
    """Whether its first stack shows that an episode begins there."""

    @property
    def stop(self) -> int:
        return self.start + len(self.frames)


def stretches(log: Log, to_stacks: ToStacks, maybe_unwritten: np.ndarray) -> Iterator[Stretch]:
    """One pass over the observations. Rows that are `maybe_unwritten` are dropped if blank."""
    rows, stops, extra = len(log.actions), _stops(log), _extra_observations(log)
    after_mark = np.zeros(rows, bool)
    after_mark[stops[:-1]] = True
    # Where each episode has a final observation, each is read alone, one row further on.
    for shift, (start, stop) in enumerate(pairwise([0, *stops] if extra > 1 else [0, rows])):
        before = None  # the row before the block: its stack, its next frame, and whether it is lost
        for block in blocks(start, stop):
            size, reach = block.stop - block.start, int(extra > 0 and block.stop == stop)
            seen = take(log.observations, slice(block.start + shift, block.stop + shift + reach))
            stacks = to_stacks(seen)
            final, stacks = stacks[size, -1] if reach else None, stacks[:size]
            nexts = None
            if log.next_observations is not None:
                nexts = to_stacks(take(log.next_observations, block))[:, -1]
            lost = _blank(seen, maybe_unwritten[block])
            if log.unwritten is not None:
                lost |= log.unwritten[block]

            joined = np.zeros(size, bool)
            joined[1:] = _follow(stacks[:-1], _rows(nexts, slice(-1)), stacks[1:]) & ~lost[:-1]
            if before is not None and not before[2]:
                joined[:1] = _follow(before[0], before[1], stacks[:1])
            _check_stack_order(stacks, joined)
            joined &= ~after_mark[block]
            before = stacks[-1:], _rows(nexts, slice(-1, None)), lost[-1]

            edges = np.flatnonzero(np.where(lost[1:], ~lost[:-1], ~joined[1:])) + 1
            for first, last in pairwise([0, *edges.tolist(), size]):
                if not lost[first]:
                    after = nexts[last - 1] if nexts is not None else None
                    yield Stretch(
                        block.start + first,
                        np.ascontiguousarray(stacks[first:last, -1]),
                        final if last == size and after is None else after,
                        bool(joined[first]),
                        _is_padded(stacks[first]),
                    )


def idle_where_unwritten(log: Log, images: bool) -> np.ndarray:
    """Rows with nothing in them, where a buffer's spare rows or an episode's padding would be.

    A vector of zeros can be a real state, so only those at the log's end are in doubt.
    """
    ends = log.ends.copy()
    spare = np.flatnonzero(~ends[:-1]).max(initial=-1) + 1
    if spare < len(ends) - 1:  # spare rows of `not_done` or of a step counter read as endings
        ends[spare:] = False
    idle = ~((log.actions > 0) | (np.abs(log.rewards) > 0) | ends)
    runs = np.flatnonzero(np.diff(idle, prepend=False, append=False)).reshape(-1, 2)
    starts, stops = runs.T
    doubtful = stops == len(idle)
    if images:
        doubtful |= (starts == 0) | log.ends[starts - 1] | (stops - starts >= _LONG_IDLE_ROWS)
    idle[idle] = np.repeat(doubtful, stops - starts)
    return idle


def check_lengths(log: Log) -> None:
    observed = {array.shape[0] for array in arrays_in(log.observations)}
    steps = {"actions": len(log.actions), "rewards": len(log.rewards), "endings": len(log.ends)}
    if log.next_observations is not None:
        steps["next_observations"] = min(each.shape[0] for each in arrays_in(log.next_observations))
    extras = (0, 1, len(_stops(log)))
    if len(observed) > 1 or len(set(steps.values())) > 1 or _extra_observations(log) not in extras:
        lengths = {"observations": min(observed)} | steps
        listing = ", ".join(f"{name} {length:,}" for name, length in lengths.items())
        raise UserError(f"its arrays have unequal lengths: {listing}")


def _stops(log: Log) -> list[int]:
    marks = log.ends if log.cuts is None else log.ends | log.cuts
    return [*(np.flatnonzero(marks[:-1]) + 1).tolist(), len(marks)]


def _extra_observations(log: Log) -> int:
    return int(arrays_in(log.observations)[0].shape[0]) - len(log.actions)


def _follow(stacks: np.ndarray, nexts: np.ndarray | None, later: np.ndarray) -> np.ndarray:
    """Whether each of `later` is what the row before it says comes next."""
    follows = _equal(stacks[:, 1:], later[:, :-1])
    return follows if nexts is None else follows & _equal(nexts, later[:, -1])


def _check_stack_order(stacks: np.ndarray, joined: np.ndarray) -> None:
    depth = stacks.shape[1]
    if depth > 1 and not joined[1:].all():
        backwards = _equal(stacks[:-1, :-1], stacks[1:, 1:])
        if backwards.sum() > joined.sum() + depth:
            raise UserError("its stacks put the newest frame first; save them oldest first")


def _is_padded(stack: np.ndarray) -> bool:
    return len(stack) > 1 and (not stack[:-1].any() or bool((stack == stack[-1]).all()))


def _blank(observations: Any, among: np.ndarray) -> np.ndarray:
    blank = among.copy()
    for array in arrays_in(observations) if among.any() else ():
        values = array[: len(among)][among]
        blank[among] &= ~np.nan_to_num(values).reshape(len(values), -1).any(1)
    return blank


def _equal(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.asarray((one == other).all(tuple(range(1, one.ndim))))


def _rows(frames: np.ndarray | None, rows: slice) -> np.ndarray | None:
    return None if frames is None else frames[rows]
