"""Small datasets and shortcuts that the tests share."""

import os
import subprocess
import sys
import time
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import torch

from offline_dqn import fit, load_dataset
from offline_dqn.cli.app import run_hydra
from offline_dqn.cli.config import compose
from offline_dqn.envs.protocol import Protocol
from offline_dqn.runs.settings import TrainSettings
from offline_dqn.storage.episode import EndReason, Episode, Header
from offline_dqn.storage.writer import write_dataset
from offline_dqn.training.collect_settings import CollectSettings
from offline_dqn.training.collection import collect
from offline_dqn.training.learner import Learner, build_learner
from offline_dqn.training.plan import plan_run

ROOT = Path(__file__).parent.parent
STORED = ROOT / "tests" / "stored"

# A corridor of three states. Action 0 goes on, and pays 1 at the end; action 1 stops for the
# reward below; action 2 is never logged.
STOP_REWARDS = [0.3, -1.0, 0.0]
MDP_GAMMA = 0.9
Q_STAR = np.array([[0.81, 0.3], [0.9, -1.0], [1.0, 0.0]])
MDP_SETTINGS = {"gamma": MDP_GAMMA, "n_step": 1, "target": {"sync_updates": 16}}


def mdp_frames():
    frames = np.zeros((4, 84, 84), np.uint8)
    for state in range(4):
        frames[state, 20 * state : 20 * state + 20, 8:40] = 255
    return frames


def mdp_stacks():
    padded = np.concatenate([np.zeros((3, 84, 84), np.uint8), mdp_frames()])
    return np.stack([padded[state : state + 4] for state in range(3)])


def mdp_episodes():
    plays = [([0, 0, 0], [0, 0, 1])] * 3
    plays += [([0] * n + [1], [0] * n + [STOP_REWARDS[n]]) for n in range(3)]
    return [
        episode(mdp_frames()[: len(actions)], actions, rewards, mdp_frames()[3], terminal=True)
        for actions, rewards in plays
    ]


def episode(frames, actions, rewards, final, terminal):
    reason = EndReason.GAME_OVER if terminal else EndReason.TIME_LIMIT
    actions, rewards = np.array(actions, np.uint8), np.array(rewards, np.float32)
    return Episode(frames, actions, rewards, final, terminal, reason)


def write_episodes(path, episodes, num_actions=6, game="pong"):
    with write_dataset(path, Header(protocol=Protocol(game=game), num_actions=num_actions)) as file:
        for each in episodes:
            file.add(each)
    return load_dataset(path)


def assert_same_episodes(found, expected, names=None):
    found, expected = list(found), list(expected)
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected, strict=True):
        for name in names or [field.name for field in fields(Episode)]:
            np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name), err_msg=name)


def collect_file(out, **overrides):
    given = {"out": str(out), "threads": 1, "device": "cpu"} | overrides
    return collect(CollectSettings.check(compose("collect", given)))


def quick_fit(dataset, out, algo="cql", **settings):
    defaults = {"updates": 16, "threads": 1, "device": "cpu", "eval": {"episodes": 0}}
    return fit(dataset, algo, progress=False, out=out, **defaults | settings)


def learner_for(dataset, device="cpu", **overrides):
    settings = TrainSettings.check(compose("train", {"dataset": str(dataset.path)} | overrides))
    plan = plan_run(settings)
    torch.manual_seed(0)
    return build_learner(plan.algorithm, plan.data, settings, torch.device(device))


def interrupted(work, at_update):
    """Run `work`, and stop it as Ctrl-C would once it has done that many updates."""
    advance = Learner.advance

    def stopping(self, *arguments):
        if self.updates >= at_update:
            raise KeyboardInterrupt
        return advance(self, *arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Learner, "advance", stopping)
        work()


def listed(command, argv):
    """The settings of each job that a command line stands for."""
    configs = []
    run_hydra(command, argv, lambda batch: configs.extend(batch.configs))
    return configs


def command_line(command, *arguments):
    return [sys.executable, "-m", f"offline_dqn.{command}".rstrip("."), *map(str, arguments)]


def run(command, *arguments, ok=True, **options):
    done = subprocess.run(
        command_line(command, *arguments), capture_output=True, text=True, **options
    )
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    return done


def start(command, *arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command_line(command, *arguments), **pipes)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def need(available, what):
    """Skip without an outside program, except in CI, which installs them all."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
