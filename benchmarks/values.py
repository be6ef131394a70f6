"""Why CQL predicts more than it earns: where Q stands against its own TD target, on logged data.

python -m benchmarks.values    # it resumes, and shares its runs with the benchmark's tuning
"""

from itertools import islice

import torch

from benchmarks.measuring import store
from benchmarks.scores import OUT
from offline_dqn import load_dataset, load_policy, load_results
from offline_dqn.agents.losses import at_actions
from offline_dqn.cli.sweep import train_command
from offline_dqn.runs.folder import RunFolder

SHARED = "experiment=tune_cql n_step=3 dataset=qbert-replay-500k-v0"
LEARNERS = ["algo=cql algo.alpha=0.3", "algo=cql algo.alpha=1", "algo=soft_backup algo.alpha=1"]
BATCHES = 100


@torch.no_grad()
def surplus(run: RunFolder) -> dict[str, float]:
    """Q(s, a) less its greedy target, by whether the logged action is the greedy one."""
    config = run.read_config()
    network = load_policy(run.path).network
    batches = load_dataset(*config["dataset"]).batches(256, config["n_step"], config["gamma"])
    gaps, greedy, discounts = [], [], []
    for batch in islice(batches, BATCHES):
        q_values, next_q = network(batch.observations)[..., 0], network(batch.next_observations)
        targets = batch.rewards + batch.discounts * next_q[..., 0].amax(1)
        gaps.append(at_actions(q_values, batch.actions) - targets)
        greedy.append(q_values.argmax(1) == batch.actions)
        discounts.append(batch.discounts)
    gap, is_greedy, discount = map(torch.cat, (gaps, greedy, discounts))
    return {
        "greedy": gap[is_greedy].mean().item(),
        "others": gap[~is_greedy].mean().item(),
        "compounded": (gap[is_greedy].mean() / (1 - discount.mean())).item(),
    }


def measure(learner: str) -> dict[str, float]:
    [run] = train_command(
        ["--config-dir", "examples", *f"{SHARED} {learner}".split(), f"out={OUT}"]
    )
    last = load_results(run.path).curves.iloc[-1]
    return last[["score", "predicted_q", "earned_return"]].to_dict() | surplus(run)


if __name__ == "__main__":
    store("values", {"rows": {learner: measure(learner) for learner in LEARNERS}})
