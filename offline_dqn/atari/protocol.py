"""The rules a game is played under. A dataset carries its own, and evaluation follows it."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from offline_dqn.atari.games import game_id
from offline_dqn.schema import Checked

FRAME_SIZE = 84
FRAME_SHAPE = (FRAME_SIZE, FRAME_SIZE)
SCREEN_SHAPE = (210, 160)
STACK = 4
MAX_EPISODE_STEPS = 108_000


class Protocol(Checked):
    """The defaults are those of Machado et al. (2018), as in the DQN Replay Dataset."""

    game: Annotated[str, AfterValidator(game_id)]
    repeat_action_probability: Annotated[float, Field(ge=0, le=1)] = 0.25
    frame_skip: Annotated[int, Field(ge=1, le=64)] = 4
    max_pool: bool = True
    full_action_space: bool = False
    noop_max: Annotated[int, Field(ge=0, le=1000)] = 0
    fire_reset: bool = False
    max_episode_steps: Annotated[int, Field(ge=1, le=MAX_EPISODE_STEPS)] = 27_000
    grey: Literal["ale", "from_rgb"] = "ale"


PRESETS: dict[str, dict[str, Any]] = {
    "sticky": {},
    "noop_starts": {"repeat_action_probability": 0.0, "noop_max": 30},
    "deterministic": {"repeat_action_probability": 0.0},
}
"""Names for the usual protocols, for imports that do not record theirs."""
