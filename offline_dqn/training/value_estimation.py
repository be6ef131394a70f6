"""A saved policy's value, estimated from logged data alone."""

from typing import NamedTuple

import torch

from offline_dqn.agents.fqe import FQE
from offline_dqn.agents.losses import at_actions
from offline_dqn.agents.networks import QNetwork
from offline_dqn.agents.policy import Policy
from offline_dqn.data.selection import Selection
from offline_dqn.errors import UserError
from offline_dqn.progress import progress_bar
from offline_dqn.settings import Learning
from offline_dqn.training.held_out import evenly_spaced
from offline_dqn.training.learner import build_learner

FQE_SETTINGS = {"n_step": 1, "target.sync_updates": 50}
"""Over the default recipe. Longer returns would follow the log's actions, not the policy's, and
each sync carries value back only one step."""


class ValueEstimate(NamedTuple):
    """Discounted clipped returns, not scores."""

    at_starts: float
    over_logged_states: float


def estimate_value(
    policy: Policy, data: Selection, settings: Learning, updates: int, device: torch.device
) -> ValueEstimate:
    if policy.protocol != data.header.protocol:
        raise UserError(f"{data.name} was played under another game or protocol than the policy's")
    learner = build_learner(FQE(policy=policy.network.eval()), data, settings, device)
    with progress_bar("fitted Q evaluation", updates, "updates") as bar:
        while learner.updates < updates:
            bar.update(learner.advance(updates - learner.updates, learner.updates / updates))
    learner.read_metrics()
    critic = learner.network
    assert isinstance(critic, QNetwork)

    @torch.no_grad()
    def mean_value(rows: torch.Tensor) -> float:
        values = []
        for some in evenly_spaced(rows, device):
            stacks = learner.sampler.stacks(some)
            actions = policy.network.decide(stacks).preferences.argmax(1)
            values.append(at_actions(critic.q_values(critic.encoder(stacks)), actions))
        return float(torch.cat(values).mean())

    return ValueEstimate(mean_value(data.rows(first_only=True)), mean_value(data.rows()))
