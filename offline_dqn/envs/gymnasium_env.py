"""A protocol as a standard Gymnasium environment, for code outside this package."""

from typing import Any

import gymnasium
import numpy as np
from ale_py.registration import rom_id_to_name
from gymnasium import wrappers
from gymnasium.utils import RecordConstructorArgs

from offline_dqn.envs.pixels import frames_from_rgb
from offline_dqn.envs.protocol import FRAME_SHAPE, STACK, Protocol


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


def make_env(protocol: Protocol, stacked: bool = True, **options: Any) -> gymnasium.Env:
    """The environment whose observations a policy trained under `protocol` expects."""
    usual = protocol.max_pool and protocol.grey == "ale"
    env = gymnasium.make(
        f"ALE/{rom_id_to_name(protocol.game)}-v5",
        obs_type="grayscale" if protocol.grey == "ale" else "rgb",
        frameskip=1 if usual else protocol.frame_skip,
        repeat_action_probability=protocol.repeat_action_probability,
        full_action_space=protocol.full_action_space,
        max_num_frames_per_episode=protocol.max_episode_steps * protocol.frame_skip,
        **options,
    )
    if protocol.fire_reset:
        env = FireOnReset(env)
    if usual:
        env = wrappers.AtariPreprocessing(env, protocol.noop_max, protocol.frame_skip)
    elif protocol.grey == "ale":
        env = wrappers.ResizeObservation(env, FRAME_SHAPE)
    else:
        env = FramesFromRGB(env)
    return wrappers.FrameStackObservation(env, STACK, padding_type="zero") if stacked else env
