"""How a Gymnasium environment's spaces become logged frames and numbered actions."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from offline_dqn.envs.environment import MAX_ACTIONS, Observations
from offline_dqn.errors import UserError

_IMAGE_KEYS = ("image", "pixels")


def count_discrete(actions: Space, owner: str) -> int:
    if not isinstance(actions, spaces.Discrete):
        kind = "continuous" if isinstance(actions, spaces.Box) else type(actions).__name__
        raise UserError(f"{owner} has {kind} actions; only one Discrete choice a step is supported")
    if actions.n > MAX_ACTIONS:
        raise UserError(f"{owner} has {actions.n} actions; the limit is {MAX_ACTIONS}")
    return int(actions.n)


def observation_key(space: Space) -> str | None:
    """The one entry that is logged of a dictionary with an image, such as MiniGrid's."""
    keys = space.keys() if isinstance(space, spaces.Dict) else ()
    return next((key for key in _IMAGE_KEYS if key in keys), None)


def frames_of(space: Space, owner: str) -> Observations:
    """Arrays keep their shape, and bytes stay bytes. Anything else becomes one float32 vector."""
    if isinstance(space, spaces.Box):
        dtype = "uint8" if space.dtype == np.uint8 else "float32"
        return Observations.check({"frame_shape": space.shape or (1,), "dtype": dtype})
    if not _is_numeric(space):
        raise UserError(f"{owner} has observations that are not numbers of a fixed shape: {space}")
    return Observations.check({"frame_shape": (spaces.flatdim(space),), "dtype": "float32"})


def as_frame(space: Space, observation: Any) -> np.ndarray:
    """One observation as `frames_of` describes it; a Discrete one is one-hot."""
    if isinstance(space, spaces.Box):
        return np.array(observation, np.uint8 if space.dtype == np.uint8 else np.float32, ndmin=1)
    return np.asarray(spaces.flatten(space, observation), np.float32)


def _is_numeric(space: Space) -> bool:
    if isinstance(space, spaces.Dict):
        return all(map(_is_numeric, space.values()))
    if isinstance(space, spaces.Tuple):
        return all(map(_is_numeric, space))
    return isinstance(
        space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    )
