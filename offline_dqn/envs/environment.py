"""What an environment is, to a file, a learner and a player."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from offline_dqn.schema import Checked

MAX_EPISODE_STEPS = 108_000


class Observations(Checked):
    """What is logged at each step, a frame, and how frames make up what a network sees."""

    frame_shape: tuple[Annotated[int, Field(ge=1)], ...]
    dtype: Literal["uint8", "float32"]
    stack: Annotated[int, Field(ge=1, le=64)] = 1
    """Above 1, the latest frames are stacked on a new first axis, zeros before the first."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one observation, as a network gets it."""
        return (self.stack, *self.frame_shape) if self.stack > 1 else self.frame_shape

    def blank_frame(self) -> np.ndarray:
        return np.zeros(self.frame_shape, self.dtype)


class Environment(Checked):
    """Datasets and policies carry theirs as `protocol`, and evaluation follows it."""

    @property
    def name(self) -> str:
        raise NotImplementedError

    @property
    def observations(self) -> Observations:
        raise NotImplementedError

    @property
    def clips_rewards(self) -> bool:
        """Whether learners see rewards clipped to ±1. Logs and scores are always raw."""
        raise NotImplementedError


class GymEnvironment(Environment):
    """Any Gymnasium environment with discrete actions."""

    env: str | None
    """A registered id; None for a log whose environment is unknown, which cannot be played."""
    frames: Observations
    options: dict[str, Any] = Field(default_factory=dict)
    """Plain values for `gymnasium.make`."""
    observation_key: str | None = None
    """The entry that is logged, where observations are dictionaries."""
    max_episode_steps: Annotated[int, Field(ge=1, le=MAX_EPISODE_STEPS)] = MAX_EPISODE_STEPS

    @property
    def name(self) -> str:
        return self.env or "unknown"

    @property
    def observations(self) -> Observations:
        return self.frames

    @property
    def clips_rewards(self) -> bool:
        return False
