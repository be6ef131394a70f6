"""The two ways to step several copies of an environment, behind one interface.

After an ending, a copy ignores its next action and begins a new episode.
"""

from collections.abc import Callable

import gymnasium
import numpy as np
from ale_py import AtariVectorEnv

from offline_dqn.envs.protocol import Protocol

Outcome = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Stacks, rewards, game over, time limit and lives, with a row for each copy."""


class NativeAtari:
    """ale-py's vector environment, which plays in threads of its own, in the default mode only."""

    def __init__(
        self,
        protocol: Protocol,
        count: int,
        threads: int,
        shape: tuple[int, ...],
        colour: bool = False,
    ) -> None:
        """`shape` is a stack's depth, height and width."""
        # Every option is named: ale-py's own defaults clip rewards and turn sticky actions off.
        self._env = AtariVectorEnv(
            protocol.game,
            count,
            num_threads=min(threads, count),
            max_num_frames_per_episode=protocol.max_episode_steps * protocol.frame_skip,
            repeat_action_probability=protocol.repeat_action_probability,
            full_action_space=protocol.full_action_space,
            autoreset_mode="NextStep",
            stack_num=shape[0],
            img_height=shape[1],
            img_width=shape[2],
            grayscale=not colour,
            frameskip=protocol.frame_skip,
            maxpool=protocol.max_pool,
            noop_max=protocol.noop_max,
            use_fire_reset=protocol.fire_reset,
            episodic_life=False,
            life_loss_info=False,
            reward_clipping=False,
        )
        self.num_actions = len(self._env.ale.get_action_set())

    def reset(self, lanes: np.ndarray, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Seed the copies that the mask `lanes` picks; return their stacks and lives."""
        stacks, info = self._env.reset(seed=seeds[lanes], options={"reset_mask": lanes})
        return np.asarray(stacks)[lanes], info["lives"][lanes]

    def send(self, actions: np.ndarray) -> None:
        self._env.send(actions.astype(np.int32))

    def receive(self) -> Outcome:
        stacks, rewards, game_over, time_limit, info = self._env.recv()
        return stacks, rewards, game_over, time_limit, info["lives"]


class InTurn:
    """Gymnasium environments, stepped one after another. Its stacks are one frame deep."""

    def __init__(self, make: Callable[[], gymnasium.Env], count: int) -> None:
        self._envs = [make() for _ in range(count)]
        self.num_actions = int(self._envs[0].action_space.n)  # type: ignore[attr-defined]
        self._ended, self._actions = np.zeros(count, bool), np.zeros(count, int)

    def reset(self, lanes: np.ndarray, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        starts = [self._envs[lane].reset(seed=int(seeds[lane])) for lane in np.flatnonzero(lanes)]
        self._ended[lanes] = False
        frames, infos = zip(*starts, strict=True)
        return np.stack(frames)[:, None], np.array([info.get("lives", 0) for info in infos])

    def send(self, actions: np.ndarray) -> None:
        self._actions = actions.copy()

    def receive(self) -> Outcome:
        steps = map(_step, self._envs, self._actions.tolist(), self._ended)
        frames, rewards, game_over, time_limit, lives = map(np.array, zip(*steps, strict=True))
        self._ended = game_over | time_limit
        return frames[:, None], rewards, game_over, time_limit & ~game_over, lives


def _step(
    env: gymnasium.Env, action: int, ended: bool
) -> tuple[np.ndarray, float, bool, bool, int]:
    if ended:
        frame, info = env.reset()
        return frame, 0.0, False, False, info.get("lives", 0)
    frame, reward, game_over, time_limit, info = env.step(action)
    return frame, float(reward), bool(game_over), bool(time_limit), info.get("lives", 0)
