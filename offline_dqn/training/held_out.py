"""How a network does on episodes that it never learned from. No emulator is needed."""

import torch

from offline_dqn.data.sampler import Sampler
from offline_dqn.training.learner import Learner
from offline_dqn.training.metrics import Averages, loss_metrics

_MOST_SAMPLES = 4096
_AT_ONCE = 256


def evenly_spaced(rows: torch.Tensor, device: torch.device) -> tuple[torch.Tensor, ...]:
    """A few thousand of `rows`, in batches of nearly equal size."""
    rows = rows[:: -(-len(rows) // _MOST_SAMPLES)].to(device).long()
    return rows.tensor_split(-(-len(rows) // _AT_ONCE))


@torch.no_grad()
def held_out_metrics(learner: Learner, sampler: Sampler, rows: torch.Tensor) -> dict[str, float]:
    """The TD error, and how often the policy takes the logged action, on evenly spaced rows."""
    averages = Averages(sampler.device)
    learner.network.eval()
    # A loss may draw random numbers, and looking must not change what is learned.
    with torch.random.fork_rng(devices=[sampler.device] if sampler.device.type == "cuda" else []):
        for some in evenly_spaced(rows, sampler.device):
            batch = sampler.batch(some)
            loss = learner.algorithm.loss(learner.network, learner.target, batch)
            choices = learner.network.decide(batch.observations).preferences.argmax(1)
            metrics = loss_metrics(loss, batch.actions)
            wanted = {name: metrics[name] for name in ("loss", "td_error") if name in metrics}
            averages.add(wanted | {"agreement": choices == batch.actions})
    learner.network.train()
    return {f"holdout_{name}": value for name, value in averages.read().items()}
