"""From a source to a dataset file, with a record of what was dropped, ignored or assumed."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from offline_dqn.envs.games import UNIT_REWARD_GAMES, game_named_in
from offline_dqn.envs.protocol import AnyEnvironment, Protocol
from offline_dqn.errors import UserError, blaming
from offline_dqn.formats.episodes import EpisodeReader
from offline_dqn.formats.hints import ImportHints
from offline_dqn.formats.interpretation import CHANGED_ROMS, Interpretation, interpret
from offline_dqn.formats.source import Source
from offline_dqn.progress import progress_bar
from offline_dqn.storage.episode import Episode, Header
from offline_dqn.storage.writer import write_dataset

_MOST_IN_SINGLE_POINTS = {"breakout": 36, "boxing": 100} | dict.fromkeys(
    ("enduro", "robotank", "surround"), math.inf
)
"""How much an episode can score with no reward above 1, in games that also have larger ones."""


def import_source(source: Source, origin: Path, out: Path, hints: ImportHints) -> None:
    """Write `out`, whole or not at all. `origin` names the source in messages."""
    with blaming(origin):
        meaning = _interpreted(source, hints)
        header = _header(source, meaning, origin, hints)
    rewards, most_actions = _Rewards(), 0
    with (
        write_dataset(out, header) as writer,
        progress_bar("importing", source.transitions, "steps", delay=2) as bar,
    ):
        for episode in _blamed(origin, EpisodeReader(source, meaning, hints)):
            actions, earned = episode.actions.astype(np.uint8), episode.rewards.astype(np.float32)
            writer.add(replace(episode, actions=actions, rewards=earned))
            rewards.add(earned)
            most_actions = max(most_actions, int(actions.max()) + 1)
            bar.update(len(episode))
        update: dict[str, Any] = {"num_actions": meaning.num_actions or most_actions}
        update["lossy_frames"] = header.lossy_frames or source.lossy_frames
        if source.own_header is None:
            _note_other_game(source, meaning.environment, origin)
            update["rewards_clipped"] = rewards.are_no_scores(source, meaning.environment, hints)
        writer.header = _with_notes(header.model_copy(update=update), source)


def restated_header(source: Source, origin: Path, hints: ImportHints) -> Header:
    """The header that a dataset of ours would have with these hints applied."""
    with blaming(origin):
        return _header(source, _interpreted(source, hints), origin, hints)


def _interpreted(source: Source, hints: ImportHints) -> Interpretation:
    logs = iter(source.logs)
    first = next(logs, None)
    if first is None:
        raise UserError("; ".join(["it holds no transitions", *source.notes.lines()]))
    source.logs = chain([first], logs)
    return interpret(source, first, hints)


def _header(source: Source, meaning: Interpretation, origin: Path, hints: ImportHints) -> Header:
    own = source.own_header
    header = own or Header(
        protocol=meaning.environment,
        num_actions=meaning.action_limit,
        provenance={"made_by": "convert", "format": source.format, "source": origin.name},
    )
    provenance = {
        k: v for k, v in header.provenance.items() if k not in ("cannot_score", "wrappers")
    }
    if meaning.cannot_score:
        provenance["cannot_score"] = meaning.cannot_score
        provenance |= {"wrappers": source.wrappers} if source.wrappers else {}
    elif source.older_roms and meaning.environment.name in CHANGED_ROMS:
        provenance["scored_on_newer_rom"] = True
    update: dict[str, Any] = {"protocol": meaning.environment, "provenance": provenance}
    update["num_actions"] = meaning.num_actions or header.num_actions
    if hints.rewards is not None:
        update["rewards_clipped"] = hints.rewards == "clipped"
    header = header.model_copy(update=update)
    if own is not None and header != own and own.provenance.get("made_by") != "convert":
        raise UserError(f"it was collected with {_differences(own, header)}; leave that key out")
    return header


def _differences(own: Header, other: Header) -> str:
    if own.rewards_clipped != other.rewards_clipped:
        return f"rewards={'clipped' if own.rewards_clipped else 'raw'}, which cannot be changed"
    wanted = dict(other.protocol)
    changes = (
        f"{key}={value}, not {wanted.get(key)}"
        for key, value in own.protocol
        if wanted.get(key) != value
    )
    return f"{' and '.join(changes)}, and is always scored as it was played"


def _with_notes(header: Header, source: Source) -> Header:
    notes = list(dict.fromkeys([*header.provenance.get("notes", []), *source.notes.lines()]))
    if source.own_header is not None and not notes:
        return header
    return header.model_copy(update={"provenance": header.provenance | {"notes": notes}})


def _note_other_game(source: Source, environment: AnyEnvironment, origin: Path) -> None:
    if isinstance(environment, Protocol):
        named = set(filter(None, map(game_named_in, re.split(r"[-_. ]", origin.stem))))
        if named and environment.game.replace("_", "") not in re.sub(
            r"\W|_", "", origin.stem.lower()
        ):
            source.notes.add(
                f"its name suggests {min(named)}, but it is read as {environment.game}"
            )


def _blamed(origin: Path, episodes: EpisodeReader) -> Iterator[Episode]:
    """Only the reading: a failure to write is not the source's fault."""
    with blaming(origin):
        yield from episodes


class _Rewards:
    """What the values say of whether returns are scores."""

    def __init__(self) -> None:
        self._largest = self._most_in_an_episode = 0.0
        self._whole_numbers = True

    def add(self, rewards: np.ndarray) -> None:
        self._largest = max(self._largest, float(np.abs(rewards).max()))
        self._most_in_an_episode = max(self._most_in_an_episode, float(np.abs(rewards).sum()))
        self._whole_numbers &= not (rewards % 1).any()

    def are_no_scores(
        self, source: Source, environment: AnyEnvironment, hints: ImportHints
    ) -> bool:
        if hints.rewards is not None:
            return hints.rewards == "clipped"
        cause = self._cause(source, environment)
        if cause:
            way_on = "" if source.rewards_clipped else "; if they are raw, add rewards=raw"
            source.notes.add(f"{cause}, so returns are not shown as scores{way_on}")
        return cause is not None

    def _cause(self, source: Source, environment: AnyEnvironment) -> str | None:
        if source.rewards_clipped:
            return "its rewards were clipped or transformed"
        is_atari = isinstance(environment, Protocol) or environment.options.get("obs_type") == "ram"
        game = game_named_in(environment.name) if is_atari else None
        if game is None:
            return None
        if not self._whole_numbers:
            return "its rewards are not whole numbers, as a game's are"
        if self._largest != 1 or game in UNIT_REWARD_GAMES:
            return None
        possible = self._most_in_an_episode <= _MOST_IN_SINGLE_POINTS.get(game, 0)
        if source.rewards_clipped is False and possible:
            return None
        return "its rewards are all -1, 0 or 1, and may have been clipped"
