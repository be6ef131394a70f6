"""Scoring a policy on a fixed number of whole episodes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from offline_dqn.agents.policy import Policy
from offline_dqn.agents.registry import BUILT_IN
from offline_dqn.data.sampler import discounted_returns
from offline_dqn.envs.emulator import SingleEpisodes, evaluation_seeds
from offline_dqn.envs.protocol import Protocol
from offline_dqn.training.acting import play, remembering

_EPISODES_AT_ONCE = 16
_NEGLIGIBLE_DISCOUNT = 0.01


class PlayedEpisode(NamedTuple):
    episode: int
    emulator_seed: int
    score: float
    steps: int
    predicted_q: float
    """The mean, over the episode, of the value that the policy gave the action it took."""
    earned_return: float
    """The mean of what those actions then earned: clipped rewards, discounted."""
    actions: np.ndarray


class Evaluator:
    """Episode i of one `seed` has the same emulator seed and ε draws, whatever the policy."""

    def __init__(self, protocol: Protocol, seed: int, epsilon: float, most_episodes: int) -> None:
        self._emulators = SingleEpisodes(protocol, min(most_episodes, _EPISODES_AT_ONCE))
        self._seed, self._epsilon = seed, epsilon

    def episodes(self, policy: Policy, count: int) -> Iterator[PlayedEpisode]:
        """Play episodes 0 to `count - 1`, yielding each as it ends."""
        all_seeds = evaluation_seeds(self._seed, count)
        # A user's network may draw its actions at random.
        ours = type(policy.algorithm) in BUILT_IN.values()
        decide = remembering(policy.decide) if ours else policy.decide
        for first in range(0, count, _EPISODES_AT_ONCE):
            seeds = all_seeds[first : first + _EPISODES_AT_ONCE]
            generators = [np.random.default_rng(seed) for seed in seeds]
            stacks = self._emulators.reset(seeds)
            history = []
            for move in play(self._emulators, stacks, decide, lambda: self._epsilon, generators):
                history.append(np.stack([move.outcome.rewards, move.q_values, move.actions]))
                for lane in np.flatnonzero(move.outcome.game_over | move.outcome.time_limit):
                    rewards, q_values, actions = np.array([step[:, lane] for step in history]).T
                    values = _values(rewards, q_values, policy.gamma, move.outcome.game_over[lane])
                    yield PlayedEpisode(
                        first + int(lane),
                        int(seeds[lane]),
                        float(rewards.sum()),
                        len(rewards),
                        *values,
                        actions.astype(np.int32),
                    )
                if not self._emulators.live.any():
                    break


def _values(
    rewards: np.ndarray, q_values: np.ndarray, gamma: float, game_over: bool
) -> tuple[float, float]:
    earned = discounted_returns(rewards.astype(np.float32), np.ones(len(rewards), bool), gamma)
    # Near a time limit, Q counts rewards that the episode had no time to earn.
    complete = game_over | (gamma ** np.arange(len(rewards), 0, -1) <= _NEGLIGIBLE_DISCOUNT)
    if not complete.any():
        return math.nan, math.nan
    return float(q_values[complete].mean()), float(earned[complete].mean())
