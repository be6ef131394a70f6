"""Stable-Baselines3's DQN with fused Adam: updates from a filled buffer, or online steps."""

from typing import Any

import ale_py
import gymnasium
import numpy as np
from serve import BATCH, EPS, LR, Job, Update, serve, stacked
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecFrameStack

ONLINE_STEPS = 32
"""Agent steps in one call of an online job."""


def build(job: Job, data: Any) -> Update:
    env = make_atari_env(
        f"ALE/{ale_py.registration.rom_id_to_name(job['game'])}-v5",
        env_kwargs={"frameskip": 1},
        wrapper_kwargs={"noop_max": 0, "terminal_on_life_loss": False},
    )
    model = DQN(
        "CnnPolicy",
        VecFrameStack(env, 4),
        learning_rate=LR,
        buffer_size=len(data["actions"]),
        learning_starts=0,
        batch_size=BATCH,
        train_freq=4,
        target_update_interval=8000,
        policy_kwargs={"optimizer_kwargs": {"eps": EPS, "fused": True}},
        device="cpu",
    )
    model.set_logger(Logger(None, []))
    if "compile" in job["switches"]:
        model.q_net.compile()
        model.q_net_target.compile()
    stacks = stacked(data)
    for row in range(len(stacks) - 1):
        step = (np.array([data[name][row]]) for name in ("actions", "rewards", "terminals"))
        model.replay_buffer.add(stacks[row][None], stacks[row + 1][None], *step, [{}])
    if job["case"] == "online":
        return lambda: model.learn(ONLINE_STEPS, reset_num_timesteps=False)
    return lambda: model.train(gradient_steps=1, batch_size=BATCH)


if __name__ == "__main__":
    gymnasium.register_envs(ale_py)
    serve("stable-baselines3", build)
