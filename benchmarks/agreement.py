"""Our losses and gradients against the peers' on the same weights and batch, and our statistics
against rliable's. Exits non-zero if any differ by more than rounding.
"""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.cpu import CASES
from benchmarks.environments import WORK, peer_python
from benchmarks.measuring import store
from offline_dqn import load_dataset
from offline_dqn.agents.losses import at_actions, imitation
from offline_dqn.agents.noise import NoisyLinear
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
AS_THE_PEERS = {"recipe": "paper", "network": "nature", "published_for": None}
TOLERANCE = 1e-3
NOISE = 1e-4
"""Smaller gradients may be all rounding: that of attention's key bias is truly 0."""
INTERVAL_TOLERANCE = 0.1
"""As a share of an interval's width: two bootstraps draw different resamples."""


def in_peer_layout(tensors: dict[str, Any]) -> list[Tensor]:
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
    settings = TrainSettings.check(compose("train", AS_THE_PEERS | overrides))
    algorithm, batch = build_algorithm(settings), next(load_dataset("pong-quickstart").batches(256))
    batch.discounts[::8] = 0  # some game overs
    torch.manual_seed(0)
    network, frozen = (algorithm.build_network(settings.architecture, 6) for _ in range(2))
    with torch.no_grad():
        for weight in (*network.parameters(), *frozen.parameters()):
            weight.mul_(3)  # so that errors fall on both sides of Huber's bend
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


def network_for(**overrides: Any) -> tuple[Any, Any]:
    """For the cases that are given features, as the peers' encoders differ from ours."""
    settings = TrainSettings.check(compose("train", {"dueling": False} | overrides))
    algorithm = build_algorithm(settings)
    network = algorithm.build_network(settings.architecture, 6)
    network.encoder = nn.Identity()
    return algorithm, network


def part(loss: Tensor, named: dict[str, Any], layout: Any, **inputs: Any) -> dict[str, Any]:
    """`layout` puts weights, or their gradients, in the order and shape that the peer has."""
    loss.backward()
    gradients = layout({name: weight.grad for name, weight in named.items()})
    weights = layout({name: weight.detach() for name, weight in named.items()})
    return {"online": weights, "loss": loss.detach(), "gradients": gradients, **inputs}


def last_layers(tensors: dict[str, Tensor]) -> list[Tensor]:
    output = [tensors.pop("output.weight").t(), tensors.pop("output.bias")]
    return [*output, *tensors.values()]


def transitions() -> dict[str, Tensor]:
    return {
        "observations": torch.rand(32, 256),
        "next_observations": torch.rand(32, 256),
        "actions": torch.randint(6, (32,)),
        "rewards": torch.rand(32) / 4,
        "discounts": 0.99 * (torch.arange(32) % 8 > 0),
    }


def iqn() -> dict[str, Any]:
    network, given = network_for(algo="dqn", head="iqn")[1], transitions()
    following = torch.randn(32, 64)
    torch.manual_seed(1)  # the peer then draws the same levels
    chosen = at_actions(network(given["observations"]), given["actions"])
    loss = network.head.td_loss(chosen, following, given["rewards"], given["discounts"]).mean()
    return part(loss, dict(network.named_parameters()), last_layers, following=following, **given)


def crr() -> dict[str, Any]:
    """Binary weights, since Tianshou's gradient also flows through the exponential ones."""
    algorithm, network = network_for(algo="crr", **{"algo.weighting": "binary"})
    given = transitions()
    batch = SimpleNamespace(legal=None, **given)
    loss = algorithm.loss(network, Target(network), batch).per_sample.mean()
    return part(loss, dict(network.named_parameters()), last_layers, **given)


def noisy() -> dict[str, Any]:
    layer, features = NoisyLinear(256, 6), torch.rand(32, 256)
    layer.held = layer.draw()
    named = {key: getattr(layer, key) for key in ("weight", "weight_sigma", "bias", "bias_sigma")}
    loss = layer(features).square().mean()
    return part(loss, named, lambda found: [*found.values()], features=features, noise=layer.held)


def dt() -> dict[str, Any]:
    def layout(tensors: dict[str, Tensor]) -> list[Tensor]:
        def both(*names: str) -> list[Tensor]:
            return [tensors[f"{name}.{kind}"] for name in names for kind in ("weight", "bias")]

        found = [tensors["embed_timestep.weight"]]
        for block in ("blocks.0", "blocks.1"):
            joined = (tensors[f"{block}.self_attn.in_proj_{kind}"] for kind in ("weight", "bias"))
            query, key, value = zip(*(each.chunk(3) for each in joined), strict=True)
            rest = ("self_attn.out_proj", "linear1", "linear2", "norm1", "norm2")
            found += [*key, *query, *value, *both(*(f"{block}.{name}" for name in rest))]
        found += [*both("norm"), tensors["logits.weight"], tensors["embed_action.weight"]]
        return [*found, *both("embed_observation", "embed_return")]

    network = network_for(algo="dt")[1]
    nn.init.normal_(network.embed_timestep.weight)
    actions = torch.randint(6, (4, 8))
    steps = [torch.rand(4, 8, 256), torch.rand(4, 8), actions, torch.arange(32).view(4, 8)]
    loss = imitation(network(*steps).transpose(1, 2), actions).mean()
    return part(loss, dict(network.named_parameters()), layout, steps=steps)


PARTS = {"tianshou": [crr, noisy], "d3rlpy": [iqn, dt]}


def losses() -> list[dict[str, Any]]:
    rows, exchange = [], WORK / "agreement.pt"
    for peer, cases in PAIRS.items():
        ours = {case: our_side(peer, case) for case in cases}
        ours |= {make.__name__: make() for make in PARTS[peer]}
        torch.save(ours, exchange)
        subprocess.run([peer_python(peer), PEERS / "gradients.py", peer, exchange], check=True)
        for case, (loss, gradients) in torch.load(exchange).items():
            pairs = zip(ours[case]["gradients"], gradients, strict=True)
            errors = {
                "loss": abs(loss / ours[case]["loss"] - 1),
                "gradients": max((a - b).norm() / b.norm().clamp(min=NOISE) for a, b in pairs),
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
        name: statistics.bootstrap(each, list(ours)) for name, each in statistics.AGGREGATES.items()
    }
    found["improvement"] = statistics.bootstrap(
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
