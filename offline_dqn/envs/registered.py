"""Gymnasium environments, made only from registered ids: never from code that a file names."""

import re
from contextlib import closing
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import RecordConstructorArgs

from offline_dqn.envs.environment import MAX_EPISODE_STEPS, GymEnvironment
from offline_dqn.envs.registry import why_unknown
from offline_dqn.envs.spaces import as_frame, count_discrete, frames_of, observation_key
from offline_dqn.errors import UserError


class LoggedSpaces(gymnasium.Wrapper, RecordConstructorArgs):
    """Observations as a dataset holds them, and actions counted from 0."""

    def __init__(self, env: gymnasium.Env, key: str | None) -> None:
        RecordConstructorArgs.__init__(self, key=key)
        gymnasium.Wrapper.__init__(self, env)
        name, self._key = env.spec.id if env.spec else "the environment", key
        self.action_space = spaces.Discrete(count_discrete(env.action_space, name))
        self._first_action = int(env.action_space.start)  # type: ignore[attr-defined]
        self._space = env.observation_space
        if key is not None:
            if not isinstance(self._space, spaces.Dict) or key not in self._space.keys():  # noqa: SIM118
                raise UserError(f"the observations of {name} have no entry {key!r}")
            self._space = self._space[key]
        self.frames = frames = frames_of(self._space, name)
        low, high = (0, 255) if frames.dtype == "uint8" else (-np.inf, np.inf)
        self.observation_space = spaces.Box(low, high, frames.shape, np.dtype(frames.dtype).type)

    def reset(self, **options: Any) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        return self._frame(observation), info

    def step(self, action: Any) -> Any:
        observation, *rest = self.env.step(int(action) + self._first_action)
        return self._frame(observation), *rest

    def _frame(self, observation: Any) -> np.ndarray:
        return as_frame(self._space, observation if self._key is None else observation[self._key])


def gym_environment(
    env_id: str, options: dict[str, Any] | None = None, max_episode_steps: int | None = None
) -> tuple[GymEnvironment, int]:
    """What a registered id stands for, and its number of actions. `options` are for its maker."""
    options = dict(options or {})
    if ram := re.fullmatch(r"(.+)-ram(.*-v\d+)", env_id):  # ale-py has dropped these ids
        env_id, options["obs_type"] = ram[1] + ram[2], "ram"
    spec = _spec(env_id)
    options = {  # one environment has one description, however much of it was spelled out
        key: value
        for key, value in options.items()
        if key != "render_mode" and (key, value) not in list(spec.kwargs.items())
    }
    steps = min(max_episode_steps or spec.max_episode_steps or np.inf, MAX_EPISODE_STEPS)
    with closing(_make(spec, options)) as env:
        key = observation_key(env.observation_space)
        frames = LoggedSpaces(env, key).frames
    described = {"env": spec.id, "frames": frames, "options": options, "observation_key": key}
    environment = GymEnvironment.check(described | {"max_episode_steps": steps})
    return environment, count_discrete(env.action_space, spec.id)


def make_registered(environment: GymEnvironment, **options: Any) -> gymnasium.Env:
    own = {"max_episode_steps": environment.max_episode_steps}
    stored = {key: value for key, value in environment.options.items() if key != "render_mode"}
    env = LoggedSpaces(
        _make(_spec(environment.env), stored | own | options), environment.observation_key
    )
    found, logged = env.frames, environment.frames
    if (found.frame_shape, found.dtype) != (logged.frame_shape, logged.dtype):
        raise UserError(f"{environment.env} shows {found}, but the log has {logged}")
    return env


def _spec(env_id: str | None) -> EnvSpec:
    if reason := why_unknown(env_id):
        raise UserError(reason)
    return gymnasium.registry[str(env_id)]


def _make(spec: EnvSpec, options: dict[str, Any]) -> gymnasium.Env:
    try:
        return gymnasium.make(spec, **options)
    except Exception as error:  # someone else's constructor, given a user's values
        raise UserError(f"{spec.id} cannot be made: {' '.join(str(error).split())}") from error
