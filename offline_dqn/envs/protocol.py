"""The rules a game is played under. A dataset carries its own, and evaluation follows it."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field

from offline_dqn.envs.environment import (
    MAX_EPISODE_STEPS,
    Environment,
    GymEnvironment,
    Observations,
)
from offline_dqn.envs.games import game_id

FRAME_SIZE = 84
FRAME_SHAPE = (FRAME_SIZE, FRAME_SIZE)
SCREEN_SHAPE = (210, 160)
STACK = 4
ATARI_OBSERVATIONS = Observations(frame_shape=FRAME_SHAPE, dtype="uint8", stack=STACK)


class Protocol(Environment):
    """The defaults are those of Machado et al. (2018), as in the DQN Replay Dataset."""

    always_hashed: ClassVar[frozenset[str]] = frozenset(
        {"game", "repeat_action_probability", "frame_skip", "max_pool", "full_action_space"}
        | {"noop_max", "fire_reset", "max_episode_steps", "grey"}
    )

    game: Annotated[str, AfterValidator(game_id)]
    repeat_action_probability: Annotated[float, Field(ge=0, le=1)] = 0.25
    frame_skip: Annotated[int, Field(ge=1, le=64)] = 4
    max_pool: bool = True
    full_action_space: bool = False
    noop_max: Annotated[int, Field(ge=0, le=1000)] = 0
    fire_reset: bool = False
    max_episode_steps: Annotated[int, Field(ge=1, le=MAX_EPISODE_STEPS)] = 27_000
    grey: Literal["ale", "from_rgb"] = "ale"
    mode: Annotated[int, Field(ge=0)] | None = None
    difficulty: Annotated[int, Field(ge=0)] | None = None

    @property
    def name(self) -> str:
        return self.game

    @property
    def observations(self) -> Observations:
        return ATARI_OBSERVATIONS

    @property
    def clips_rewards(self) -> bool:
        return True


def environment_from(values: dict[str, Any]) -> Protocol | GymEnvironment:
    """The environment whose `identity()` this is."""
    return Protocol.check(values) if "game" in values else GymEnvironment.check(values)


PRESETS: dict[str, dict[str, Any]] = {
    "sticky": {},
    "noop_starts": {"repeat_action_probability": 0.0, "noop_max": 30},
    "deterministic": {"repeat_action_probability": 0.0},
}
"""Names for the usual protocols, for imports that do not record theirs."""
