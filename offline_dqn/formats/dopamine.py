"""Dopamine replay checkpoints, of which the DQN Replay Dataset is a series.

Each is a snapshot of a ring: step i of the run is in row `i % capacity`, and `add_count` steps had
been added. Reading the steps that each snapshot adds to the one before gives back the run.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from zlib_ng import gzip_ng

from offline_dqn.envs.games import game_named_in
from offline_dqn.envs.protocol import STACK
from offline_dqn.errors import UserError
from offline_dqn.formats import source
from offline_dqn.formats.npy import NpyRows
from offline_dqn.formats.source import RawEpisode, Source
from offline_dqn.storage.episode import EndReason

FRAME_FILES = "$store$_observation_ckpt.*.gz"
_PADDING = STACK - 1
_MAX_CAPACITY = 50_000_000
_Row = tuple[np.ndarray, int, float, bool]


def read(folder: Path, only: int | None = None) -> Source:
    numbers = sorted(int(path.suffixes[-2][1:]) for path in folder.glob(FRAME_FILES))
    game = game_named_in(folder.parent.parent.name) if folder.name == "replay_logs" else None
    # Newer versions end an episode at a time limit with padding alone. They list those rows in a
    # pickle, which is never opened.
    padding_ends_episodes = any(folder.glob("episode_end_indices_ckpt.*"))
    return Source(
        "Dopamine",
        _episodes(_rows(folder, numbers if only is None else [only]), padding_ends_episodes),
        game=game,
        protocol={} if game else None,  # the DQN Replay layout, so the default protocol
        rewards_clipped=True,
        time_limits_are_terminals=True,
    )


def _rows(folder: Path, numbers: list[int]) -> Iterator[_Row | None]:
    """Each step once and in order, with None where some are missing."""
    read_to, earlier_actions = 0, np.zeros(0)
    for number in numbers:
        with ExitStack() as files:
            count, frames, *columns = (
                NpyRows(files.enter_context(gzip_ng.open(path))) for path in _files(folder, number)
            )
            capacity, end = len(frames), int(count[:].item())
            source.check_size(capacity, _MAX_CAPACITY, "rows in one checkpoint")
            source.check_frame_shape(frames.shape[1:])
            for array in columns:
                source.check_column("each of action, reward and terminal", array)
                if len(array) != capacity:
                    raise UserError(f"checkpoint {number} has arrays of unequal lengths")
            actions, rewards, terminals = (array[:].reshape(-1) for array in columns)

            oldest = max(0, end - capacity)
            if end < capacity and read_to >= end:  # a run's last file counts only its own lap
                cursor = end
                end = read_to + (cursor - read_to) % capacity
                if not np.array_equal(actions[cursor:-1], earlier_actions[cursor:-1]):
                    end += 2 * capacity  # the lap that it overwrote is not the one last read
                oldest = end - capacity
            if oldest > read_to:
                yield None
            step = max(oldest, read_to)
            while step < end:
                first = step % capacity
                rows = slice(first, min(first + source.BLOCK_ROWS, first + end - step, capacity))
                block = source.newest_frames(frames[rows])
                others = (array[rows].tolist() for array in (actions, rewards, terminals))
                yield from zip(block, *others, strict=True)
                step += len(block)
            for array in (frames, *columns):
                array.check_rest()
            read_to, earlier_actions = max(end, read_to), actions


def _files(folder: Path, number: int) -> list[Path]:
    stores = (f"$store$_{name}" for name in ("observation", "action", "reward", "terminal"))
    return [folder / f"{name}_ckpt.{number}.gz" for name in ("add_count", *stores)]


def _episodes(rows: Iterator[_Row | None], padding_ends_episodes: bool) -> Iterator[RawEpisode]:
    steps: list[_Row] = []
    padding = blanks = 0  # blank rows before the episode, and at its end so far

    def cut(terminal: bool, reason: EndReason | None) -> Iterator[RawEpisode]:
        nonlocal steps, padding, blanks
        if steps:
            frames, actions, rewards, _ = map(np.array, zip(*steps, strict=True))
            began_in_view = padding > 0
            reason = reason if began_in_view else EndReason.UNKNOWN
            steps = []
            yield RawEpisode(frames, actions, rewards, terminal, end_reason=reason)
        padding = blanks = 0

    for row in rows:
        if row is None:
            yield from cut(False, EndReason.UNKNOWN)
            continue
        blank = not (any(row[1:]) or row[0].any())
        if blank and not steps and padding < _PADDING:
            padding += 1
            continue
        steps.append(row)
        blanks = blanks + 1 if blank else 0
        source.check_episode_length(len(steps))
        if row[3]:
            yield from cut(True, None)
        elif padding_ends_episodes and blanks == _PADDING:
            del steps[-_PADDING:]
            yield from cut(False, EndReason.TIME_LIMIT)
            padding = _PADDING
    yield from cut(False, EndReason.COLLECTION_STOPPED)
