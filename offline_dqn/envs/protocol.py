"""The rules a game is played under. A dataset carries its own, and evaluation follows it."""

import re
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field

from offline_dqn.envs.cartridge import FULL_ACTION_COUNT, cartridge
from offline_dqn.envs.environment import (
    MAX_EPISODE_STEPS,
    Environment,
    GymEnvironment,
    Observations,
)
from offline_dqn.envs.games import game_id
from offline_dqn.errors import UserError

FRAME_SIZE = 84
FRAME_SHAPE = (FRAME_SIZE, FRAME_SIZE)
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

    @property
    def legal_actions(self) -> tuple[int, ...]:
        """Each logged action's index in ALE's full set."""
        if self.full_action_space:
            return tuple(range(FULL_ACTION_COUNT))
        return cartridge(self.game).minimal_actions

    @property
    def variant(self) -> dict[str, int]:
        """The mode and difficulty that are set; one that the game lacks is refused."""
        chosen = self.model_dump(include={"mode", "difficulty"}, exclude_none=True)
        for key, value in chosen.items():
            offer = cartridge(self.game)
            if value not in (choices := offer.modes if key == "mode" else offer.difficulties):
                raise UserError(f"{self.game} has no {key} {value}; its choices are {choices}")
        return chosen


AnyEnvironment = Protocol | GymEnvironment


def protocol_of(gymnasium_id: str) -> dict[str, Any]:
    """The keys that an id such as `PongNoFrameskip-v4` stands for; none for a plain game name."""
    found = re.search(r"(noframeskip|deterministic)?-v(\d+)$", gymnasium_id.strip().lower())
    if not found:
        return {}
    (kind, version), game = found.groups(), game_id(gymnasium_id)
    if version not in ("0", "4") and (kind or version != "5"):
        raise UserError(f"{gymnasium_id} is no id of ale-py's; write game={game}")
    keys: dict[str, Any] = {"repeat_action_probability": 0.0 if version == "4" else 0.25}
    if kind == "deterministic":
        return keys | {"frame_skip": 3 if game == "space_invaders" else 4}
    if kind is None and version != "5":
        raise UserError(
            f"{gymnasium_id} skips 2 to 4 frames at random, which no protocol does; write "
            f"game={gymnasium_id.strip()[: found.start()]}NoFrameskip-v{version}, or game={game}"
        )
    return keys


def environment_from(values: dict[str, Any]) -> AnyEnvironment:
    """The environment whose `identity()` this is."""
    return Protocol.check(values) if "game" in values else GymEnvironment.check(values)


PRESETS: dict[str, dict[str, Any]] = {
    "sticky": {},
    "noop_starts": {"repeat_action_probability": 0.0, "noop_max": 30},
    "deterministic": {"repeat_action_probability": 0.0},
}
"""Names for the usual protocols, for imports that do not record theirs."""
