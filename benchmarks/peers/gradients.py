"""One update of a peer on given weights and a given batch. Its loss and gradients replace them."""

import sys
from functools import partial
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


def iqn(given: dict[str, Any]) -> tuple[float, list[nn.Parameter]]:
    from d3rlpy.models.torch import DiscreteIQNQFunction, DiscreteIQNQFunctionForwarder

    model = DiscreteIQNQFunction(nn.Identity(), 256, 6, 64, 64, 64)
    weights = assign(model, given["online"])
    actions, rewards, discounts = (given[k][:, None] for k in ("actions", "rewards", "discounts"))
    torch.manual_seed(1)
    loss = DiscreteIQNQFunctionForwarder(model, 64).compute_error(
        given["observations"], actions, rewards, given["following"], (discounts == 0).float()
    )
    loss.backward()
    return loss.item(), weights


def dt(given: dict[str, Any]) -> tuple[float, list[nn.Parameter]]:
    from d3rlpy.models.torch import DiscreteDecisionTransformer, SimplePositionEncoding

    sizes = (nn.Linear(256, 128), 128, SimplePositionEncoding(128, 4096), 6, 4, 8, 2)
    model = DiscreteDecisionTransformer(*sizes, 0, 0, 0, nn.GELU(), nn.Tanh())
    for norm in model.modules():
        if isinstance(norm, nn.LayerNorm):
            norm.eps = 1e-5
    weights = assign(model, given["online"])
    features, returns, actions, timesteps = given["steps"]
    _, logits = model(features, actions, returns[..., None], timesteps, torch.zeros_like(returns))
    loss = nn.functional.cross_entropy(logits.flatten(0, 1), actions.flatten())
    loss.backward()
    return loss.item(), weights


def noisy(given: dict[str, Any]) -> tuple[float, list[nn.Parameter]]:
    from tianshou.utils.net.discrete import NoisyLinear

    layer = NoisyLinear(256, 6)
    weights = assign(layer, [*given["online"], *reversed(given["noise"])])
    loss = layer(given["features"]).square().mean()
    loss.backward()
    return loss.item(), weights[:4]


def crr(given: dict[str, Any]) -> tuple[float, list[nn.Parameter]]:
    """One sample at a time: in a batch, Tianshou gives every sample every other one's weight."""
    import gymnasium
    from tianshou.algorithm import DiscreteCRR
    from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
    from tianshou.algorithm.optim import TorchOptimizerFactory
    from tianshou.data import Batch

    class Actor(nn.Linear):
        def forward(self, input: Tensor) -> Any:
            return super().forward(input), None

    critic, actor = nn.Linear(256, 6), Actor(256, 6)
    weights = assign(nn.ModuleList([critic, actor]), given["online"])
    learner = DiscreteCRR(
        policy=DiscreteActorPolicy(actor=actor, action_space=gymnasium.spaces.Discrete(6)),
        critic=critic,
        optim=TorchOptimizerFactory(torch.optim.SGD, lr=0),
        policy_improvement_mode="binary",
        min_q_weight=0,
    )
    names = {"obs": "observations", "obs_next": "next_observations", "act": "actions"}
    batch = Batch({theirs: given[ours] for theirs, ours in names.items()})
    batch.update(rew=given["rewards"], done=given["discounts"] == 0)
    losses, gradients = [], []
    for row in range(len(batch)):
        losses.append(learner._update_with_batch(batch[row : row + 1]).loss)
        gradients.append([weight.grad.clone() for weight in weights])
    for weight, each in zip(weights, zip(*gradients, strict=True), strict=True):
        weight.grad = torch.stack(each).mean(0)
    return float(np.mean(losses)), weights


if __name__ == "__main__":
    peer, exchange = sys.argv[1:]
    answers = {}
    for case, given in torch.load(exchange).items():
        whole = partial({"d3rlpy": with_d3rlpy, "tianshou": with_tianshou}[peer], case)
        loss, weights = {"iqn": iqn, "dt": dt, "noisy": noisy, "crr": crr}.get(case, whole)(given)
        answers[case] = float(loss), [weight.grad for weight in weights]
    torch.save(answers, exchange)
