"""Game names, and the random and human scores that normalise results."""

import csv
import re
from functools import cache
from pathlib import Path

from offline_dqn.errors import UserError, nearest

TWO_PLAYER_ONLY = frozenset({"combat", "joust", "maze_craze", "warlords"})
UNIT_REWARD_GAMES = frozenset({"pong", "freeway", "tennis", "ice_hockey"})
"""Games that score one point at a time, so that clipping changes nothing."""


def _all_games() -> list[str]:
    from ale_py import roms  # slow to import, and `report` does without it

    return roms.get_all_rom_ids()


def _bare(name: str) -> str:
    return re.sub(r"^ale/|(noframeskip|deterministic)?-v\d+$|[^a-z0-9]", "", name.strip().lower())


def game_named_in(name: str) -> str | None:
    return next((game for game in _all_games() if _bare(game) == _bare(name)), None)


def game_id(name: str) -> str:
    """The ROM id for any usual spelling, such as `Pong`, `ALE/Pong-v5` or `PongNoFrameskip-v4`."""
    game = game_named_in(name)
    if game is None:
        suggestion = nearest(_bare(name), set(_all_games()) - TWO_PLAYER_ONLY)
        raise UserError(f"unknown game {name!r}; did you mean {suggestion!r}?")
    if game in TWO_PLAYER_ONLY:
        raise UserError(f"{game} needs two players; choose a single-player game, such as pong")
    return game


@cache
def _reference_scores() -> dict[str, tuple[float, float]]:
    # Random and human scores under no-op starts, as listed by google-deepmind/dqn_zoo.
    with Path(__file__).with_name("reference_scores.csv").open(encoding="utf-8") as file:
        return {
            row["game"]: (float(row["random"]), float(row["human"])) for row in csv.DictReader(file)
        }


def normalized_score(game: str, score: float) -> float:
    """0 for random play and 1 for the human tester; NaN for a game with no human score."""
    random, human = _reference_scores().get(game, (float("nan"), float("nan")))
    return (score - random) / (human - random)
