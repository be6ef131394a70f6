"""The game that a source's file and folder names give."""

from collections.abc import Callable, Iterable
from pathlib import Path

from offline_dqn.envs.games import game_named_in
from offline_dqn.errors import UserError


def game_in_names(paths: Iterable[Path], names_of: Callable[[Path], Iterable[str]]) -> str | None:
    """Links are read under both their own names and their targets', and all must agree."""
    names = {name for path in paths for each in (path, path.resolve()) for name in names_of(each)}
    games = sorted(set(filter(None, map(game_named_in, names))))
    if len(games) > 1:
        raise UserError(f"its names give several games, {' and '.join(games)}; keep each apart")
    return games[0] if games else None
