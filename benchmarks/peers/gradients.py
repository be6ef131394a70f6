"""One update of a peer on given weights and a given batch. Its loss and gradients replace them."""

import sys
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


def assign(module: nn.Module, values: list[Tensor]) -> list[nn.Parameter]:
    weights = [weight for name, weight in module.named_parameters() if name != "support"]
    for weight, value in zip(weights, values[: len(weights)], strict=True):
        weight.data.copy_(value)
    return weights


def with_d3rlpy(case: str, given: dict[str, Any]) -> tuple[float, list[nn.Parameter]]:
    from d3rlpy.dataset import TransitionMiniBatch
    from with_d3rlpy import algorithm

    learner = algorithm(case, 6, logit_penalty=0.0)
    modules = learner.impl.modules
    online = [getattr(modules, name) for name in ("q_funcs", "imitator") if hasattr(modules, name)]
    weights = assign(nn.ModuleList(online), given["online"])
    if case != "bc":
        assign(modules.targ_q_funcs, given["target"])
    frames, actions, rewards, next_frames, ends = (
        values.float().numpy() for values in given["batch"]
    )
    actions, rewards, ends = actions[:, None], rewards[:, None], ends[:, None]
    batch = TransitionMiniBatch(
        frames, actions, rewards, next_frames, actions, ends, np.ones_like(ends), []
    )
    return learner.update(batch)["loss"], weights


def with_tianshou(case: str, given: dict[str, Any]) -> tuple[float, list[nn.Parameter]]:
    from tianshou.data import ReplayBuffer
    from with_tianshou import algorithm

    learner = algorithm(case, 6)
    learner._iter = 1  # its first update would overwrite the target network
    learner.policy.is_within_training_step = True
    weights = assign(learner.policy, given["online"])
    assign(learner.model_old, given["target"])
    frames, actions, rewards, next_frames, ends = (values.numpy() for values in given["batch"])
    scale = np.float32(255)
    buffer = ReplayBuffer.from_data(
        frames / scale, actions, rewards, ends, ends & False, ends, next_frames / scale
    )
    loss = learner.update(buffer, 0).loss
    return loss, weights


if __name__ == "__main__":
    peer, exchange = sys.argv[1:]
    answers = {}
    for case, given in torch.load(exchange).items():
        loss, weights = {"d3rlpy": with_d3rlpy, "tianshou": with_tianshou}[peer](case, given)
        answers[case] = float(loss), [weight.grad for weight in weights]
    torch.save(answers, exchange)
