"""From a foreign source to a dataset file: check every value, and record what the source lacks."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from offline_dqn.envs.emulator import count_actions
from offline_dqn.envs.games import UNIT_REWARD_GAMES, game_id
from offline_dqn.envs.protocol import PRESETS, Protocol
from offline_dqn.errors import UserError, blaming, unknown
from offline_dqn.formats import source as checks
from offline_dqn.formats.detect import open_source
from offline_dqn.formats.hints import ImportHints
from offline_dqn.formats.source import RawEpisode, Source
from offline_dqn.progress import progress_bar
from offline_dqn.storage.episode import EndReason, Episode, Header
from offline_dqn.storage.writer import write_dataset


def import_dataset(path: Path, out: Path, hints: ImportHints) -> None:
    with ExitStack() as stack:
        with blaming(path):
            source = stack.enter_context(open_source(path))
            header = _header(path, source, hints)
        writer = stack.enter_context(write_dataset(out, header))
        bar = stack.enter_context(progress_bar("importing", source.transitions, "steps", delay=2))
        only_signs = True
        for episode in _episodes(path, source, header):
            writer.add(episode)
            only_signs = only_signs and bool(np.isin(episode.rewards, (-1, 0, 1)).all())
            bar.update(len(episode))
        if source.own_header is None:
            update = {
                "rewards_clipped": _clipped(source, hints, header.protocol.game, only_signs),
                "provenance": header.provenance | {"notes": source.notes},
            }
            writer.header = header.model_copy(update=update)


def _header(path: Path, source: Source, hints: ImportHints) -> Header:
    if source.own_header is not None:
        return Header.check(source.own_header)
    if source.game and hints.game and source.game != game_id(hints.game):
        raise UserError(f"it says that it is {source.game}, not {hints.game}; leave game out")
    game, rules = source.game or hints.game, source.protocol
    if hints.protocol is not None:
        rules = _rules(hints.protocol)
    lacking = {"game=NAME": game is None, f"protocol={'|'.join(PRESETS)}": rules is None}
    if game is None or rules is None:
        keys = " and ".join(key for key, absent in lacking.items() if absent)
        raise UserError(f"this {source.format} log does not say how it was played; add {keys}")
    screens = {"grey": "from_rgb", "max_pool": False} if source.rgb else {}
    protocol = Protocol.check({**rules, **screens, "game": game}, prefix="protocol.")
    return Header(
        protocol=protocol,
        num_actions=count_actions(protocol),
        lossy_frames=source.lossy_frames,
        provenance={"made_by": "convert", "format": source.format, "source": path.name},
    )


def _rules(hint: str | dict[str, Any]) -> dict[str, Any]:
    if isinstance(hint, str) and hint not in PRESETS:
        raise unknown("protocol", hint, PRESETS)
    return PRESETS[hint] if isinstance(hint, str) else hint


def _clipped(source: Source, hints: ImportHints, game: str, only_signs: bool) -> bool:
    if hints.rewards is not None:
        return hints.rewards == "clipped"
    if source.rewards_clipped is not None:
        return source.rewards_clipped
    # Rewards that could have been clipped are never passed off as scores.
    return only_signs and game not in UNIT_REWARD_GAMES


def _episodes(path: Path, source: Source, header: Header) -> Iterator[Episode]:
    steps = 0
    with blaming(path):
        for index, raw in enumerate(source.episodes):
            if len(raw.frames) or len(raw.actions):
                _check(raw, index, header)
                steps += len(raw.actions)
                checks.check_size(steps)
                yield _episode(raw, source, header.protocol)
        if not steps:
            raise UserError("it holds no transitions")


def _check(raw: RawEpisode, index: int, header: Header) -> None:
    if not len(raw.frames) == len(raw.actions) == len(raw.rewards):
        raise UserError(
            f"episode {index} has unequal lengths: {len(raw.frames)} frames, "
            f"{len(raw.actions)} actions and {len(raw.rewards)} rewards"
        )
    game, count = header.protocol.game, header.num_actions
    with np.errstate(over="ignore"):
        finite = np.isfinite(raw.rewards.astype(np.float32))
    for name, values, valid, wanted in (
        ("reward", raw.rewards, finite, "a finite number"),
        ("action", raw.actions, np.isin(raw.actions, range(count)), f"one of {game}'s {count}"),
    ):
        if not valid.all():
            step = valid.argmin()
            raise UserError(f"episode {index}, step {step}: {name} {values[step]} is not {wanted}")


def _episode(raw: RawEpisode, source: Source, protocol: Protocol) -> Episode:
    at_limit = len(raw.actions) >= protocol.max_episode_steps
    terminal = raw.terminal and not (at_limit and source.time_limits_are_terminals)
    reason = (
        EndReason.GAME_OVER if terminal else EndReason.TIME_LIMIT if at_limit else EndReason.UNKNOWN
    )
    return Episode(
        raw.frames,
        raw.actions.astype(np.uint8),
        raw.rewards.astype(np.float32),
        raw.final_frame,
        terminal,
        reason if raw.end_reason is None else raw.end_reason,
        raw.emulator_seed,
        raw.start_step,
    )
