"""A saved policy's value, estimated from logged data alone."""

import copy
import math
from typing import NamedTuple

import torch
import yaml

from offline_dqn.agents.algorithm import Algorithm
from offline_dqn.agents.dt import DT
from offline_dqn.agents.effects import settings_as_used
from offline_dqn.agents.fqe import FQE
from offline_dqn.agents.losses import at_actions
from offline_dqn.agents.networks import QNetwork
from offline_dqn.agents.policy import Policy
from offline_dqn.data.selection import Selection
from offline_dqn.errors import UserError
from offline_dqn.fast import accelerate
from offline_dqn.files import shipped
from offline_dqn.progress import progress_bar
from offline_dqn.settings import Learning
from offline_dqn.training.held_out import evenly_spaced
from offline_dqn.training.learner import build_learner

_VALUE_LEFT_OUT = 0.01
"""k backups carry value back k steps, and so miss a share gamma**k of it."""
_UPDATES_A_BACKUP = 20
_LEAST_UPDATES = 2000


class ValueEstimate(NamedTuple):
    """Discounted returns of the rewards that learners see, not scores."""

    at_starts: float
    over_logged_states: float


def estimate_value(
    policy: Policy,
    data: Selection,
    updates: int | None,
    device: torch.device,
    seed: int = 0,
    show_progress: bool = True,
) -> ValueEstimate:
    """The number of backups follows from the policy's discount; `updates` are spread over them."""
    if list(policy.games or [policy.protocol]) != data.environments:
        raise UserError(f"{data.name} was played under other games or rules than the policy's data")
    check_can_estimate(policy.algorithm, data, policy.gamma, updates)
    backups = _backups(policy.gamma, data)
    updates = updates or max(_LEAST_UPDATES, backups * _UPDATES_A_BACKUP)
    actor = accelerate(copy.deepcopy(policy.network)).to(device).eval()
    fqe = FQE(policy=actor)
    settings = settings_as_used(_settings(policy.gamma, seed, updates // backups), fqe, data)
    learner = build_learner(fqe, data, settings, device)
    with progress_bar("fitted Q evaluation", updates, "updates", disable=not show_progress) as bar:
        while learner.updates < updates:
            bar.update(learner.advance(updates - learner.updates, learner.updates / updates))
    learner.read_metrics()
    critic = learner.network.eval()
    assert isinstance(critic, QNetwork)

    @torch.no_grad()
    def mean_value(rows: torch.Tensor) -> float:
        values = []
        for some in evenly_spaced(rows, device):
            batch = learner.sampler.batch(some)
            actions = actor.decide_logged(batch).preferences.argmax(1)
            values.append(at_actions(critic.q_values(critic.encoder(batch.observations)), actions))
        return float(torch.cat(values).mean())

    return ValueEstimate(mean_value(data.rows(first_only=True)), mean_value(data.rows()))


def check_can_estimate(
    algorithm: Algorithm, data: Selection, gamma: float, updates: int | None
) -> None:
    if isinstance(algorithm, DT):
        raise UserError("fitted Q evaluation needs a policy of states alone, which algo=dt is not")
    if updates and updates < (backups := _backups(gamma, data)):
        raise UserError(
            f"fqe_updates={updates} would cut the value short: at gamma {gamma} it takes "
            f"{backups} backups; raise it, or leave it out"
        )


def _backups(gamma: float, data: Selection) -> int:
    if gamma == 1:
        return max(int(dataset.lengths[episodes].max()) for dataset, episodes in data.parts())
    return math.ceil(math.log(_VALUE_LEFT_OUT) / math.log(gamma)) if gamma else 1


def _settings(gamma: float, seed: int, sync_updates: int) -> Learning:
    """The default learner, so that estimates of different policies can be compared."""
    values = yaml.safe_load((shipped("conf") / "learner.yaml").read_bytes())
    values["optimizer"] |= {"lr": 1e-3, "final_lr_fraction": 0.1}
    values["target"] |= {"sync_updates": sync_updates}
    return Learning.check(
        values
        | {"recipe": "fast", "algo": {"name": "fqe"}, "seed": seed, "gamma": gamma}
        # Longer returns would follow the log's actions, and Huber's loss does not fit a mean.
        | {"n_step": 1, "loss": "mse"}
    )
