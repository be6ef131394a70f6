"""Game names, and the random and human scores that normalise results."""

import csv
import re
from functools import cache
from pathlib import Path

from offline_dqn.errors import UserError, unknown

TWO_PLAYER_ONLY = frozenset({"combat", "joust", "maze_craze", "warlords"})


def game_id(name: str) -> str:
    """The ROM id for any usual spelling: `Pong`, `ALE/Pong-v5` and `PongNoFrameskip-v4` are `pong`."""
    from ale_py import roms  # slow to import, and `report` does without it

    bare = re.sub(r"^ale/|(noframeskip|deterministic)?-v\d+$", "", name.strip().lower())
    games = {game.replace("_", ""): game for game in roms.get_all_rom_ids()}
    game = games.get(re.sub(r"[^a-z0-9]", "", bare))
    if game is None:
        raise unknown("game", name, set(games.values()) - TWO_PLAYER_ONLY)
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
