"""Scoring a policy, or any model, on a fixed number of whole episodes."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import nn

from offline_dqn.agents.modes import evaluating
from offline_dqn.agents.policy import Policy
from offline_dqn.data.memory import discounted_returns
from offline_dqn.data.selection import Selection
from offline_dqn.envs.emulator import SingleEpisodes, count_actions, evaluation_seeds
from offline_dqn.envs.environment import Environment
from offline_dqn.envs.protocol import AnyEnvironment
from offline_dqn.errors import UserError
from offline_dqn.fast import accelerate
from offline_dqn.runs.folder import conditions_of
from offline_dqn.runs.tables import Row
from offline_dqn.schema import Checked
from offline_dqn.settings import Probability, Seed
from offline_dqn.storage.dataset_file import DatasetFile
from offline_dqn.training.acting import Act, play, remembering
from offline_dqn.training.randomness import Randomness

EPSILON = 0.001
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
    """The mean of what those actions then earned: rewards as learners see them, discounted."""
    actions: np.ndarray


class Match(NamedTuple):
    """Episode i of one `seed` has the same emulator seed and ε draws, whatever the policy."""

    game: str
    episodes: int
    seed: int
    epsilon: float = EPSILON
    target_return: float | None = None
    fast_paths: bool = True

    @property
    def emulator_seeds(self) -> np.ndarray:
        return evaluation_seeds(self.seed, self.episodes)

    def play(
        self, policy: Policy, on_episode: Callable[[], object] = lambda: None
    ) -> list[PlayedEpisode]:
        policy = policy.for_game(self.game).aiming_at(self.target_return)
        if self.fast_paths:
            policy = replace(policy, network=accelerate(copy.deepcopy(policy.network)))
        played = []
        with Randomness(self.seed, policy.device).active():
            for episode in self._episodes(policy.protocol, partial(_actor, policy), policy.gamma):
                played.append(episode)
                on_episode()
        return sorted(played)

    def _episodes(
        self, environment: AnyEnvironment, actor: Callable[[int], Act], gamma: float
    ) -> Iterator[PlayedEpisode]:
        """Each as it ends."""
        emulators = SingleEpisodes(environment, min(self.episodes, _EPISODES_AT_ONCE))
        all_seeds = self.emulator_seeds
        for first in range(0, self.episodes, _EPISODES_AT_ONCE):
            seeds = all_seeds[first : first + _EPISODES_AT_ONCE]
            generators = [np.random.default_rng(seed) for seed in seeds]
            stacks, history = emulators.reset(seeds), []
            for move in play(
                emulators, stacks, actor(len(seeds)), lambda: self.epsilon, generators
            ):
                outcome = move.outcome
                history.append(np.stack([outcome.rewards, move.q_values, move.actions]))
                for lane in np.flatnonzero(outcome.game_over | outcome.time_limit):
                    rewards, q_values, actions = np.array([step[:, lane] for step in history]).T
                    seen = rewards.clip(-1, 1) if environment.clips_rewards else rewards
                    yield PlayedEpisode(
                        first + int(lane),
                        int(seeds[lane]),
                        float(rewards.sum()),
                        len(rewards),
                        *_values(seen, q_values, gamma, outcome.game_over[lane]),
                        actions.astype(np.int32),
                    )
                if not emulators.live.any():
                    break


def evaluate_policy(
    act: Callable[[torch.Tensor], Any] | Policy,
    environment: AnyEnvironment | DatasetFile | Selection,
    episodes: int = 30,
    epsilon: float = EPSILON,
    seed: int = 0,
) -> np.ndarray:
    """The score of each episode that `act` plays, from the emulator seeds that `train` uses.

    `act` maps a batch of observations, as stored, to actions (B,) or to preferences (B, actions).
    A module plays in eval mode, on its own device. Data stands for its environment.
    """
    environment = _scorable(environment)
    asked = _Asked.check({"episodes": episodes, "epsilon": epsilon, "seed": seed})
    match = Match(environment.name, **dict(asked))
    if isinstance(act, Policy):
        if environment not in act.environments:
            raise UserError(f"that policy was not trained for {environment.name} as this plays it")
        return np.array([episode.score for episode in match.play(act)])

    module = act if isinstance(act, nn.Module) else nn.Identity()
    device = next((weight.device for weight in module.parameters()), torch.device("cpu"))
    decide = partial(_decide, act, count_actions(environment), device)
    with evaluating(module), Randomness(seed, device).active():
        played = sorted(match._episodes(environment, lambda count: decide, gamma=1.0))
    return np.array([episode.score for episode in played])


def episode_rows(updates: int, match: Match, played: list[PlayedEpisode]) -> list[Row]:
    """For `episodes.csv`."""
    shared = {"game": match.game, **conditions_of(match._asdict())}
    columns = [name for name in PlayedEpisode._fields if name != "actions"]
    return [
        {"updates": updates, **{name: getattr(episode, name) for name in columns}, **shared}
        for episode in played
    ]


class _Asked(Checked):
    episodes: Annotated[int, Field(ge=1, le=100_000)]
    epsilon: Probability
    seed: Seed


def _actor(policy: Policy, count: int) -> Act:
    actor = policy.actor(count)
    return remembering(actor) if actor.stateless else actor


def _scorable(source: AnyEnvironment | DatasetFile | Selection) -> AnyEnvironment:
    if isinstance(source, Environment):
        return source
    if not isinstance(source, DatasetFile | Selection):
        raise UserError(f"{source!r} is no environment; pass a dataset, as load_dataset gives it")
    data = Selection([source]) if isinstance(source, DatasetFile) else source
    if len(data.environments) > 1:
        raise UserError(f"{data.name} has several games; score each of its per_task() in turn")
    for dataset in data.datasets:
        if cause := dataset.header.cannot_score:
            raise UserError(f"what learns from {dataset.name} cannot be scored: {cause}")
    return data.environments[0]


def _decide(
    act: Callable[[torch.Tensor], Any],
    num_actions: int,
    device: torch.device,
    stacks: np.ndarray,
    *history: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    output, shape = (
        torch.as_tensor(act(torch.tensor(stacks, device=device))),
        (len(stacks), num_actions),
    )
    actions = (output.argmax(1) if output.shape == shape else output).cpu().numpy()
    if actions.shape != shape[:1] or not np.isin(actions, range(num_actions)).all():
        raise UserError(
            f"for {len(stacks)} observations the model must give as many actions from 0 to "
            f"{num_actions - 1}, or preferences of shape {shape}; it gave {tuple(output.shape)} "
            f"values from {output.min():g} to {output.max():g}"
        )
    return actions, np.full(shape, np.nan)


def _values(
    rewards: np.ndarray, q_values: np.ndarray, gamma: float, game_over: bool
) -> tuple[float, float]:
    earned = discounted_returns(
        rewards.astype(np.float32), np.ones(len(rewards), bool), gamma, False
    )
    # Near a time limit, Q counts rewards that the episode had no time to earn.
    complete = game_over | (gamma ** np.arange(len(rewards), 0, -1) <= _NEGLIGIBLE_DISCOUNT)
    if not complete.any():
        return math.nan, math.nan
    return float(q_values[complete].mean()), float(earned[complete].mean())
