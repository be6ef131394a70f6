"""Judging a policy from logged data alone. No emulator is needed."""

import torch

from offline_dqn.agents.policy import Policy
from offline_dqn.data.sampler import Sampler
from offline_dqn.data.selection import Selection
from offline_dqn.settings import Learning
from offline_dqn.training.learner import Learner
from offline_dqn.training.metrics import Averages, loss_metrics
from offline_dqn.training.randomness import Randomness

_MOST_SAMPLES = 4096
_AT_ONCE = 256


def evenly_spaced(rows: torch.Tensor, device: torch.device) -> tuple[torch.Tensor, ...]:
    """A few thousand of `rows`, in batches of nearly equal size."""
    rows = rows[:: -(-len(rows) // _MOST_SAMPLES)].to(device).long()
    return rows.tensor_split(-(-len(rows) // _AT_ONCE))


def held_out_metrics(
    learner: Learner, policy: Policy, data: Selection, settings: Learning
) -> dict[str, float]:
    """The loss, the TD error, and how often the learner's `policy` takes the logged action."""
    device = learner.sampler.device
    sampler = Sampler([data.memory(device)], settings.steps_in_a_return, settings.gamma)
    averages = Averages(device)
    # A loss may draw random numbers, and looking must not change what is learned.
    with policy.evaluating(), Randomness(settings.seed, device).active():
        for some in evenly_spaced(data.rows(), device):
            batch = sampler.batch(some)
            loss = learner.algorithm.loss(learner.network, learner.target, batch)
            choices = learner.network.decide_logged(batch).preferences.argmax(1)
            metrics = loss_metrics(loss, batch.actions)
            wanted = {name: metrics[name] for name in ("loss", "td_error") if name in metrics}
            averages.add(wanted | {"agreement": choices == batch.actions})
    return {f"holdout_{name}": value for name, value in averages.read().items()}
