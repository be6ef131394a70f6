"""A task on which copying the log is wrong, with one-hot states so that an MLP learns it at once.

Action 0 goes on, and pays 1 at the end; action 1 stops, for `STOP_REWARDS`; action 2 is never
logged. In every state the log stops three times in five.
"""

import numpy as np
import onnxruntime
import torch
from support import MDP_GAMMA, STOP_REWARDS, episode

from offline_dqn import load_dataset
from offline_dqn.agents.effects import settings_as_used
from offline_dqn.agents.heads import HEADS
from offline_dqn.agents.onnx_export import export_onnx
from offline_dqn.agents.policy import Policy
from offline_dqn.agents.registry import BUILT_IN, build_algorithm
from offline_dqn.cli.config import compose
from offline_dqn.data.selection import Selection
from offline_dqn.envs.environment import GymEnvironment, Observations
from offline_dqn.runs.settings import TrainSettings
from offline_dqn.storage.episode import Header
from offline_dqn.storage.writer import write_dataset
from offline_dqn.training.learner import build_learner

# Far from zero mean and unit spread, so that only standardised inputs tell the states apart.
STATES = (100 + np.eye(4) / 8).astype(np.float32)
LOGGED_POLICY = np.array([0.4, 0.6])
ONLY_HEAD = {"qrdqn": "quantile", "rem": "rem", "rainbow": "c51"}
ONLY_HEAD |= dict.fromkeys(["bc", "iql", "crr", "dt"], "scalar")
PAIRS = [(algo, head) for algo in BUILT_IN for head in HEADS]
VALID = [(algo, head) for algo, head in PAIRS if ONLY_HEAD.get(algo, head) == head]
QUICK = {"gamma": MDP_GAMMA, "n_step": 1, "target.sync_updates": 16, "optimizer.lr": 7e-4}
QUICK |= {"quantiles": 16, "iqn_samples": 8, "rem_members": 8, "bins": 31, "batch_size": 64}
QUICK |= {"max_value": 1.5}
OWN = {
    "cql": {"algo.alpha": 0.01},  # a larger penalty moves Q off the true values, as it should
    "calql": {"algo.alpha": 0.01},
    "iql": {"algo.expectile": 0.97, "algo.inverse_temperature": 10},
    "crr": {"algo.beta": 0.1},
    "dt": {"algo.width": 32, "algo.layers": 1, "algo.context": 2},
}


def write_corridor(path):
    plays = [([0] * n + [1], [0] * n + [STOP_REWARDS[n]]) for n in [0] * 75 + [1] * 30 + [2] * 12]
    frames = Observations(frame_shape=(4,), dtype="float32")
    header = Header(protocol=GymEnvironment(env=None, frames=frames), num_actions=3)
    with write_dataset(path, header) as file:
        for actions, rewards in plays + [([0, 0, 0], [0, 0, 1])] * 8:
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


def assert_onnx_agrees(policy, observations, folder):
    export_onnx(policy, folder / "policy.onnx")
    session = onnxruntime.InferenceSession(folder / "policy.onnx")
    actions, preferences = session.run(None, {"observations": observations})
    with policy.evaluating():
        expected = policy.decision(torch.tensor(observations)).preferences
    np.testing.assert_allclose(
        preferences, expected[:, policy.own_actions or slice(None)], atol=1e-4
    )
    np.testing.assert_array_equal(actions, policy(observations))
