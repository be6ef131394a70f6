"""What every reader returns: rows as the source has them, and what it says about them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from offline_dqn.envs.environment import MAX_EPISODE_STEPS
from offline_dqn.errors import UserError
from offline_dqn.storage.episode import Header
from offline_dqn.storage.limits import MAX_TRANSITIONS

if TYPE_CHECKING:
    from gymnasium import Space

BLOCK_ROWS = 256


class Notes:
    """What an import dropped, ignored or assumed. It is said, and kept in the provenance."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def add(self, text: str) -> None:
        self._counts[text] += 0

    def count(self, text: str, number: int = 1) -> None:
        if number:
            self._counts[text] += int(number)

    def ignored(self, what: str, names: Iterable[str]) -> None:
        if listed := sorted(names):
            more = f" and {len(listed) - 12} more" if len(listed) > 12 else ""
            self.add(f"ignored {what}: {', '.join(listed[:12])}{more}")

    def lines(self) -> list[str]:
        return [f"{text}: {count:,}" if count else text for text, count in self._counts.items()]


@dataclass
class Log:
    """Rows in a source's order: one episode, or many. A mask of None is set on no row.

    Observations are anything with a `shape` and a `dtype` that can be sliced in rising order, or a
    dictionary of those. There may be one more than actions, or one more for each episode.
    """

    observations: Any
    actions: np.ndarray
    rewards: np.ndarray
    terminals: np.ndarray
    ends: np.ndarray
    """Rows that end an episode, by game over or otherwise."""
    next_observations: Any = None
    cuts: np.ndarray | None = None
    """Rows whose episode went on, but not in the next row."""
    midway: np.ndarray | None = None
    """Rows whose episode began earlier, but not in the row before."""
    unplayed: np.ndarray | None = None
    """Rows that are known to hold no play."""
    stated: dict[str, Any] = field(default_factory=dict)
    """Fields of `Episode` that the source gives outright."""

    @staticmethod
    def of_episode(
        observations: Any,
        actions: np.ndarray,
        rewards: np.ndarray,
        terminal: bool,
        began: bool = True,
        ended: bool = True,
        **stated: Any,
    ) -> "Log":
        rows = np.arange(len(actions))
        last = rows == len(actions) - 1
        gaps = {"cuts": last & (not ended), "midway": (rows == 0) & (not began)}
        return Log(
            observations, actions, rewards, last & terminal, last & ended, **gaps, stated=stated
        )


@dataclass
class Source:
    """None marks what the source does not say."""

    format: str
    logs: Iterable[Log]
    notes: Notes
    transitions: int | None = None
    env: str | None = None
    """A game's name, or a Gymnasium id."""
    protocol: dict[str, Any] = field(default_factory=dict)
    """The keys of an Atari protocol that it states."""
    says_protocol: bool = False
    """Whether the other keys are known to be at their defaults."""
    options: dict[str, Any] = field(default_factory=dict)
    max_episode_steps: int | None = None
    wrappers: list[str] = field(default_factory=list)
    """Those that may make its play differ from the registered environment's."""
    observation_space: "Space | None" = None
    num_actions: int | None = None
    rewards_clipped: bool | None = None
    lossy_frames: bool = False
    time_limits_are_terminals: bool = False
    episodes_are_lives: bool = False
    older_roms: bool = False
    own_header: Header | None = None
    """The header of the dataset of ours that this is, or was exported from."""


def check_size(rows: int, limit: int = MAX_TRANSITIONS, what: str = "transitions") -> None:
    if rows > limit:
        raise UserError(f"it declares {rows:,} {what}, above the limit of {limit:,}")


def check_episode_length(steps: int) -> None:
    check_size(steps, MAX_EPISODE_STEPS, "steps in one episode")


def blocks(start: int, stop: int, rows: int = BLOCK_ROWS) -> Iterator[slice]:
    return (slice(first, min(first + rows, stop)) for first in range(start, stop, rows))
