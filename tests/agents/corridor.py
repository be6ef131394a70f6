"""A task on which copying the log is wrong, with one-hot states so that an MLP learns it at once.

Action 0 goes on, and pays 1 at the end; action 1 stops, for `STOP_REWARDS`; action 2 is never
logged. In every state the log stops twice as often as it goes on.
"""

import numpy as np
import torch
from support import MDP_GAMMA, STOP_REWARDS, episode

from offline_dqn import load_dataset
from offline_dqn.agents.effects import settings_as_used
from offline_dqn.agents.policy import Policy
from offline_dqn.agents.registry import build_algorithm
from offline_dqn.cli.config import compose
from offline_dqn.data.selection import Selection
from offline_dqn.envs.environment import GymEnvironment, Observations
from offline_dqn.runs.settings import TrainSettings
from offline_dqn.storage.episode import Header
from offline_dqn.storage.writer import write_dataset
from offline_dqn.training.learner import build_learner

# Far from zero mean and unit spread, so that only standardised inputs tell the states apart.
STATES = (100 + np.eye(4) / 8).astype(np.float32)
LOGGED_POLICY = np.array([1 / 3, 2 / 3])


def write_corridor(path):
    plays = [([0] * n + [1], [0] * n + [STOP_REWARDS[n]]) for n in [0] * 18 + [1] * 6 + [2] * 2]
    frames = Observations(frame_shape=(4,), dtype="float32")
    header = Header(protocol=GymEnvironment(env=None, frames=frames), num_actions=3)
    with write_dataset(path, header) as file:
        for actions, rewards in [*plays, ([0, 0, 0], [0, 0, 1])]:
            file.add(episode(STATES[: len(actions)], actions, rewards, STATES[3], terminal=True))
    return load_dataset(path)


def true_q(state_value):
    """Q (3, 2) of the logged actions, where a state is worth `state_value` of its two."""
    q_values, going_on = np.zeros((3, 2)), 1.0
    for state in (2, 1, 0):
        q_values[state] = going_on, STOP_REWARDS[state]
        going_on = MDP_GAMMA * state_value(q_values[state])
    return q_values


def settings_for(algo, **keys):
    keys = {key.replace("__", "."): value for key, value in keys.items()}
    return TrainSettings.check(compose("train", {"algo": algo, "device": "cpu"} | keys))


def learner_on(datasets, algo, kind=None, **keys):
    """A learner and its policy, without a run folder."""
    data, settings = Selection(datasets), settings_for(algo, **keys)
    algorithm = build_algorithm(settings, kind).adapted_to_data(data)
    settings = settings_as_used(settings, algorithm, data)
    learner = build_learner(algorithm, data, settings, torch.device("cpu"))
    return learner, Policy.trained_on(data, learner.network, algorithm, settings)


def advance(learner, until, total):
    while learner.updates < until:
        learner.advance(until - learner.updates, learner.updates / total)


def walk(policy):
    """The actions that the policy takes in each state, had it come that far."""
    actor = policy.actor(1)
    return [actor(STATES[[n]], [0], [0 if n else -1])[0].item() for n in range(3)]
