"""What an environment is, to a file, a learner and a player."""

import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, JsonValue, model_validator

from offline_dqn.schema import Checked

MAX_EPISODE_STEPS = 108_000
MAX_ACTIONS = 256
MAX_FRAME_VALUES = 2**24


class Observations(Checked):
    """What is logged at each step, a frame, and how frames make up what a network sees."""

    frame_shape: tuple[Annotated[int, Field(ge=1)], ...]
    dtype: Literal["uint8", "float32"]
    stack: Annotated[int, Field(ge=1, le=64)] = 1
    """Above 1, the latest frames are stacked on a new first axis, zeros before the first."""

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if not self.frame_shape or math.prod(self.frame_shape) > MAX_FRAME_VALUES:
            raise ValueError(f"a frame needs an axis, and at most {MAX_FRAME_VALUES:,} values")
        return self

    def __str__(self) -> str:
        return f"{self.dtype} observations of shape {self.shape}"

    @property
    def is_image(self) -> bool:
        """Bytes with a height and a width. Anything else is a vector, once flattened."""
        return self.dtype == "uint8" and len(self.frame_shape) > 1

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one observation, as a network gets it."""
        return (self.stack, *self.frame_shape) if self.stack > 1 else self.frame_shape

    def blank_frame(self) -> np.ndarray:
        return np.zeros(self.frame_shape, self.dtype)

    def newest_frames(self, observations: np.ndarray) -> np.ndarray:
        """What is logged of a batch of observations."""
        return observations[:, -1] if self.stack > 1 else observations


class Environment(Checked):
    """Datasets and policies carry theirs as `protocol`, and evaluation follows it."""

    def identity(self) -> dict[str, Any]:
        """Nested records, too, leave out the later fields that are at their defaults."""
        nested = {key: value.identity() for key, value in self if isinstance(value, Checked)}
        return super().identity() | nested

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

    @property
    def cannot_play(self) -> str | None:
        """Why it cannot be made on this machine."""
        return None


class GymEnvironment(Environment):
    """Any Gymnasium environment with discrete actions."""

    env: str | None
    """A registered id; None for a log whose environment is unknown, which cannot be played."""
    frames: Observations
    options: dict[str, JsonValue] = Field(default_factory=dict)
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

    @property
    def cannot_play(self) -> str | None:
        from offline_dqn.envs.registry import why_unknown  # `report` does without Gymnasium

        return why_unknown(self.env)
