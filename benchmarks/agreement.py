"""Our losses and gradients against the peers' on the same weights and batch, and our statistics
against rliable's. Exits non-zero if any differ by more than rounding.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.cpu import CASES, frames_of
from benchmarks.environments import WORK, peer_python
from benchmarks.measuring import store
from offline_dqn import load_dataset
from offline_dqn.agents.registry import build_algorithm
from offline_dqn.agents.target import Target
from offline_dqn.analysis import statistics
from offline_dqn.cli.config import compose
from offline_dqn.runs.settings import TrainSettings

PEERS = Path(__file__).parent / "peers"
PAIRS = {
    "tianshou": ["dqn", "qrdqn", "quantile_cql", "c51", "bcq"],
    "d3rlpy": ["dqn", "qrdqn", "quantile_cql", "double_cql", "bcq", "bc"],
}
TOLERANCE = 1e-3
INTERVAL_TOLERANCE = 0.1
"""As a share of an interval's width: two bootstraps draw different resamples."""


def in_peer_layout(tensors: dict[str, Tensor]) -> list[Tensor]:
    """The peers flatten channels first, and store every linear layer as (out, in)."""
    hidden = "encoder.hidden.0.weight"
    tensors = tensors | {hidden: tensors[hidden].view(512, 49, 64).transpose(1, 2).flatten(1)}
    return [
        (value.t() if name == "output.weight" else value).detach()
        for name, value in tensors.items()
    ]


def our_side(peer: str, case: str) -> dict[str, Any]:
    overrides: dict[str, Any] = dict(word.split("=") for word in CASES[case].ours.split())
    if (peer, case) == ("d3rlpy", "bcq"):  # it penalises log-probabilities, not logits
        overrides["algo.logit_penalty"] = 0
    settings = TrainSettings.check(compose("train", {"recipe": "paper"} | overrides))
    algorithm, batch = build_algorithm(settings), next(load_dataset(frames_of("pong")).batches(256))
    batch.discounts[::8] = 0  # some game overs
    torch.manual_seed(0)
    network, frozen = (algorithm.build_network(settings.architecture, 6) for _ in range(2))
    with torch.no_grad():
        for weight in (*network.parameters(), *frozen.parameters()):
            weight *= 3  # so that errors fall on both sides of Huber's bend
    loss = algorithm.loss(network, Target(frozen), batch).per_sample.mean()
    loss.backward()
    return {
        "online": in_peer_layout(dict(network.named_parameters())),
        "target": in_peer_layout(dict(frozen.named_parameters())),
        "batch": [
            batch.observations,
            batch.actions,
            batch.rewards,
            batch.next_observations,
            batch.discounts == 0,
        ],
        "loss": loss.detach(),
        "gradients": in_peer_layout({name: w.grad for name, w in network.named_parameters()}),
    }


def losses() -> list[dict[str, Any]]:
    rows, exchange = [], WORK / "agreement.pt"
    for peer, cases in PAIRS.items():
        ours = {case: our_side(peer, case) for case in cases}
        torch.save(ours, exchange)
        subprocess.run([peer_python(peer), PEERS / "gradients.py", peer, exchange], check=True)
        for case, (loss, gradients) in torch.load(exchange).items():
            pairs = zip(ours[case]["gradients"], gradients, strict=True)
            errors = {
                "loss": abs(loss / ours[case]["loss"] - 1),
                "gradients": max((a - b).norm() / b.norm() for a, b in pairs),
            }
            rows.append(
                {"peer": peer, "case": case} | {k: float(f"{v:.1e}") for k, v in errors.items()}
            )
    return rows


def aggregates() -> list[dict[str, Any]]:
    ours, other = np.random.default_rng(0).lognormal(-0.5, 1, (2, 5, 10)).round(1)  # with ties
    thresholds = np.array([0.2, 0.5, 1.0])
    job = json.dumps([ours.T.tolist(), other.T.tolist(), thresholds.tolist()])
    script = [peer_python("rliable"), PEERS / "with_rliable.py"]
    theirs = json.loads(subprocess.check_output(script, input=job, text=True).splitlines()[-1])
    found = {
        name: statistics.estimate(each, list(ours)) for name, each in statistics.AGGREGATES.items()
    }
    found["improvement"] = statistics.estimate(
        statistics.probability_of_improvement, list(ours), list(other)
    )
    rows = []
    for name, (value, *interval) in found.items():
        expected, *bounds = theirs[name]
        gap = np.abs(np.subtract(interval, bounds)).max() / (bounds[1] - bounds[0])
        rows.append({"statistic": name, "value": abs(value - expected), "interval": round(gap, 3)})
    gap = np.abs(statistics.profile(list(ours), thresholds) - theirs["profile"]).max()
    return [*rows, {"statistic": "profile", "value": float(gap)}]


if __name__ == "__main__":
    figures = {"relative_differences": losses(), "differences_from_rliable": aggregates()}
    store("agreement", figures)
    limits = {
        "loss": TOLERANCE,
        "gradients": TOLERANCE,
        "value": 1e-9,
        "interval": INTERVAL_TOLERANCE,
    }
    rows = [row for table in figures.values() for row in table]
    print(*rows, sep="\n")
    sys.exit(not all(row.get(key, 0) <= limit for row in rows for key, limit in limits.items()))
