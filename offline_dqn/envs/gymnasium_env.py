"""Any environment of ours as a standard Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
from ale_py.registration import rom_id_to_name
from gymnasium import wrappers
from gymnasium.utils import RecordConstructorArgs

from offline_dqn.envs.cartridge import cartridge
from offline_dqn.envs.environment import GymEnvironment
from offline_dqn.envs.pixels import frames_from_rgb
from offline_dqn.envs.protocol import FRAME_SHAPE, AnyEnvironment, Protocol
from offline_dqn.envs.registered import make_registered


class FramesFromRGB(gymnasium.ObservationWrapper, RecordConstructorArgs):
    def __init__(self, env: gymnasium.Env) -> None:
        RecordConstructorArgs.__init__(self)
        gymnasium.ObservationWrapper.__init__(self, env)
        self.observation_space = gymnasium.spaces.Box(0, 255, FRAME_SHAPE, np.uint8)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return frames_from_rgb(observation)


class FireOnReset(gymnasium.Wrapper, RecordConstructorArgs):
    def __init__(self, env: gymnasium.Env) -> None:
        RecordConstructorArgs.__init__(self)
        gymnasium.Wrapper.__init__(self, env)

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        start = self.env.reset(**options)
        actions = self.env.get_wrapper_attr("get_action_meanings")()
        if "FIRE" not in actions:
            return start
        observation, *_, info = self.env.step(actions.index("FIRE"))
        return observation, info


class NoopStarts(gymnasium.Wrapper, RecordConstructorArgs):
    """Idle for some frames first, where `AtariPreprocessing` is not there to do it."""

    def __init__(self, env: gymnasium.Env, noop_max: int) -> None:
        RecordConstructorArgs.__init__(self, noop_max=noop_max)
        gymnasium.Wrapper.__init__(self, env)
        self._noop_max = noop_max

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        screen, info = self.env.reset(**options)
        ale = self.env.get_wrapper_attr("ale")
        for _ in range(self.np_random.integers(self._noop_max) + 1):
            ale.act(0)
        return ale.getScreenRGB() if screen.ndim == 3 else ale.getScreenGrayscale(), info


def make_env(protocol: AnyEnvironment, stacked: bool = True, **options: Any) -> gymnasium.Env:
    """The environment whose observations a policy trained under `protocol` expects."""
    if isinstance(protocol, GymEnvironment):
        env = make_registered(protocol, **options)
    elif protocol.grey == "from_rgb":
        env = FramesFromRGB(make_atari(protocol, colour=True, **options))
    else:
        env = make_atari(protocol, FRAME_SHAPE, **options)
    stack = protocol.observations.stack if stacked else 1
    return wrappers.FrameStackObservation(env, stack, padding_type="zero") if stack > 1 else env


def make_atari(
    protocol: Protocol, shape: tuple[int, int] | None = None, colour: bool = False, **options: Any
) -> gymnasium.Env:
    """The game under its protocol, showing single screens: whole, or shrunk to `shape`."""
    options = protocol.variant | options
    env = gymnasium.make(
        f"ALE/{rom_id_to_name(protocol.game)}-v5",
        obs_type="rgb" if colour else "grayscale",
        frameskip=1 if protocol.max_pool else protocol.frame_skip,
        repeat_action_probability=protocol.repeat_action_probability,
        full_action_space=protocol.full_action_space,
        max_num_frames_per_episode=protocol.max_episode_steps * protocol.frame_skip,
        **options,
    )
    if protocol.fire_reset:
        env = FireOnReset(env)
    if protocol.max_pool:
        height, width = shape or cartridge(protocol.game).screen_shape
        size = height if height == width else (width, height)
        return wrappers.AtariPreprocessing(
            env, protocol.noop_max, protocol.frame_skip, size, grayscale_obs=not colour
        )
    if protocol.noop_max:
        env = NoopStarts(env, protocol.noop_max)
    return wrappers.ResizeObservation(env, shape) if shape else env
