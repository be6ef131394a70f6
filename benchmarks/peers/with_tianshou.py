"""Tianshou, with its own Atari networks and frame-stacking buffer, and fused Adam."""

from typing import Any

import gymnasium
import numpy as np
import torch
from serve import ALPHA, BATCH, EPS, IQN_SAMPLES, LR, QUANTILES, SYNC, Job, Update, serve
from tianshou.algorithm import (
    C51,
    DQN,
    IQN,
    QRDQN,
    DiscreteBCQ,
    DiscreteCQL,
    DiscreteCRR,
    RainbowDQN,
)
from tianshou.algorithm.imitation.discrete_bcq import DiscreteBCQPolicy
from tianshou.algorithm.modelfree.c51 import C51Policy
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.modelfree.iqn import IQNPolicy
from tianshou.algorithm.modelfree.qrdqn import QRDQNPolicy
from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
from tianshou.algorithm.optim import TorchOptimizerFactory
from tianshou.data import Batch, PrioritizedReplayBuffer, ReplayBuffer
from tianshou.env.atari.atari_network import C51Net, DQNet, QRDQNet, RainbowNet
from tianshou.utils.net.discrete import DiscreteActor, DiscreteCritic, ImplicitQuantileNetwork


def algorithm(case: str, num_actions: int) -> Any:
    space, shape = gymnasium.spaces.Discrete(num_actions), {"c": 4, "h": 84, "w": 84}
    shared = {
        "optim": TorchOptimizerFactory(torch.optim.Adam, lr=LR, eps=EPS, fused=True),
        "target_update_freq": SYNC,
    }
    if case == "dqn":
        model = DQNet(**shape, action_shape=[num_actions])
        policy = DiscreteQLearningPolicy(model=model, action_space=space)
        return DQN(policy=policy, is_double=False, huber_loss_delta=1.0, **shared)
    if case == "c51":
        model = C51Net(**shape, action_shape=[num_actions])
        return C51(policy=C51Policy(model, space), **shared)
    if case == "rainbow":
        policy = C51Policy(RainbowNet(**shape, action_shape=[num_actions]), space)
        return RainbowDQN(policy=policy, n_step_return_horizon=3, **shared)
    torso = DQNet(**shape, action_shape=1, features_only=True, output_dim_added_layer=512)
    if case == "iqn":
        model = ImplicitQuantileNetwork(preprocess_net=torso, action_shape=num_actions)
        sizes = dict.fromkeys(
            ("online_sample_size", "target_sample_size", "sample_size"), IQN_SAMPLES
        )
        return IQN(policy=IQNPolicy(model=model, action_space=space, **sizes), **shared)
    if case == "crr":
        actor = DiscreteActor(preprocess_net=torso, action_shape=num_actions, softmax_output=False)
        critic = DiscreteCritic(preprocess_net=torso, last_size=num_actions)
        policy = DiscreteActorPolicy(actor=actor, action_space=space)
        return DiscreteCRR(policy=policy, critic=critic, min_q_weight=0, **shared)
    if case == "bcq":
        q, logits = (
            DiscreteActor(preprocess_net=torso, action_shape=num_actions, softmax_output=False)
            for _ in range(2)
        )
        policy = DiscreteBCQPolicy(model=q, imitator=logits, action_space=space)
        return DiscreteBCQ(policy=policy, **shared)
    model = QRDQNet(**shape, action_shape=[num_actions], num_quantiles=QUANTILES)
    policy = QRDQNPolicy(model=model, action_space=space)
    if case == "qrdqn":
        return QRDQN(policy=policy, **shared)
    return DiscreteCQL(policy=policy, min_q_weight=ALPHA, **shared)


def filled_buffer(data: Any, kind: Any = ReplayBuffer, **options: Any) -> ReplayBuffer:
    rows = Batch(
        obs=data["observations"],
        act=data["actions"].astype(int),
        rew=data["rewards"].astype(float),
        terminated=data["terminals"],
        truncated=data["timeouts"],
        done=data["terminals"] | data["timeouts"],
    )
    buffer = kind(len(rows), ignore_obs_next=True, **options)
    buffer.set_batch(rows)
    buffer._size = len(rows)  # as its own `from_data` does
    return buffer


def build(job: Job, data: Any) -> Update:
    if job["case"] == "rainbow":
        buffer = filled_buffer(data, PrioritizedReplayBuffer, stack_num=4, alpha=0.5, beta=0.4)
        buffer.init_weight(np.arange(len(buffer)))
    else:
        buffer = filled_buffer(data, stack_num=4)
    learner = algorithm(job["case"], int(data["num_actions"]))
    if "compile" in job["switches"]:  # it has no switch of its own
        for module in learner.modules():
            if isinstance(module, DQNet):
                module.net.compile()
    learner.policy.is_within_training_step = True
    return lambda: learner.update(buffer, BATCH)


if __name__ == "__main__":
    serve("tianshou", build)
