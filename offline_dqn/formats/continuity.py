"""Which rows of a log were written, and which follow from the row before."""

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from offline_dqn.errors import UserError
from offline_dqn.formats.frames import ToStacks, arrays_in, take
from offline_dqn.formats.source import Log, blocks

_LONG_BLANK_ROWS = 16
_ENDINGS_TO_JUDGE_RESETS = 8


class Stretch(NamedTuple):
    """Rows of one episode that follow on from each other. Rows in no stretch hold no play."""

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
    """One pass over the observations. Rows that are `maybe_unwritten` may be dropped if blank."""
    rows, stops, extra = len(log.actions), _stops(log), _extra_observations(log)
    after_mark = np.zeros(rows, bool)
    after_mark[stops[:-1]] = True

    def read(start: int, stop: int, shift: int) -> Iterator[tuple[slice, Any, np.ndarray]]:
        for block in blocks(start, stop):
            is_last = block.stop == stop
            reach = int(is_last and extra > 0)
            seen = take(log.observations, slice(block.start + shift, block.stop + shift + reach))
            past_the_end = np.ones(_LONG_BLANK_ROWS * is_last, bool)
            yield block, seen, np.append(_blank(seen, maybe_unwritten[block]), past_the_end)

    # Where each episode has a final observation, each is read alone, one row further on.
    for shift, (start, stop) in enumerate(pairwise([0, *stops] if extra > 1 else [0, rows])):
        before = None  # the row before the block: its stack, its next frame, and whether it is lost
        nothing = (slice(0), None, np.zeros(0, bool))
        for (block, seen, blank), (*_, ahead) in pairwise(
            chain(read(start, stop, shift), [nothing])
        ):
            size = block.stop - block.start
            stacks = to_stacks(seen)
            final, stacks = stacks[size, -1] if len(stacks) > size else None, stacks[:size]
            nexts = None
            if log.next_observations is not None:
                nexts = to_stacks(take(log.next_observations, block))[:, -1]
            openings = after_mark[block].copy()
            openings[0] |= before is None or before[2]
            lost = _never_written(np.append(blank, ahead), openings)
            if log.unplayed is not None:
                lost |= log.unplayed[block]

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


def idle_rows(log: Log, images: bool) -> np.ndarray:
    """Rows with no action, reward or ending, as a buffer's spare rows and padding are.

    A vector of zeros can be a real state, so only those at the log's end are in doubt.
    """
    ends = log.ends.copy()
    spare = np.flatnonzero(~ends[:-1]).max(initial=-1) + 1
    if spare < len(ends) - 1:  # spare rows of `not_done` or of a step counter read as endings
        ends[spare:] = False
    idle = ~((log.actions > 0) | (np.abs(log.rewards) > 0) | ends)
    if not images:
        idle[: np.flatnonzero(~idle).max(initial=0)] = False
    return idle


def reset_rows(log: Log) -> np.ndarray:
    """Gymnasium's vector environments spend the step after an ending on a reset, with no reward.

    That shows where other steps are paid, or where the log's first observation comes one row after
    most endings. After one ending, it may be chance.
    """
    unpaid, resets = log.rewards == 0, np.zeros(len(log.actions), bool)
    after = np.flatnonzero(log.ends[:-1]) + 1
    if not len(after) or _extra_observations(log) > 1:
        return resets
    if unpaid[after].all() and not unpaid[0] and unpaid.sum() < 3 * len(after):
        resets[after[~log.ends[after]]] = True
        return resets
    opening = arrays_in(take(log.observations, slice(0, 1)))

    def leads_to_opening(row: int) -> bool:
        pair = arrays_in(take(log.observations, slice(row, row + 2)))
        return np.all(list(map(_equal, pair, opening)), 0).tolist() == [False, True]

    after = after[unpaid[after] & ~log.ends[after]]
    sample = after[:_ENDINGS_TO_JUDGE_RESETS]
    if 2 * sum(map(leads_to_opening, sample)) > len(sample):
        resets[after] = list(map(leads_to_opening, after))
    return resets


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


def _never_written(blank: np.ndarray, openings: np.ndarray) -> np.ndarray:
    """Blank runs that are long, or come before an episode. A game's screen may go black briefly."""
    lost = np.zeros(len(openings), bool)
    for start, stop in np.flatnonzero(np.diff(blank, prepend=False, append=False)).reshape(-1, 2):
        lost[start:stop] = stop - start >= _LONG_BLANK_ROWS or openings[start : start + 1].any()
    return lost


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
