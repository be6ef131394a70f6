"""The tables of docs/speed.md, from what benchmarks.cpu has stored."""

import json
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from benchmarks.peer import NAMES as PEERS
from benchmarks.score_tables import table

_LABELS = {
    "default": "default train",
    "quantile_cql": "200-quantile CQL, double",
    "bfloat16": "the same in bfloat16",
    "all_cores": "default train, on all cores",
    "shifts": "default train with shift_pixels=4",
    "impala": "default train with network=impala",
    "dt": "Decision Transformer",
    "crr": "CRR",
    "iqn": "IQN, double",
    "rainbow": "Rainbow",
    "calql": "Cal-QL, small network",
    "cql": "scalar CQL",
    "double_cql": "scalar CQL, double",
    "dqn": "DQN",
    "qrdqn": "QR-DQN, double",
    "c51": "C51, double",
    "bcq": "BCQ",
    "bc": "BC",
    "online": "online DQN on all cores, steps a second",
}
TRICKS = {
    "feature_maps": (
        "fast/feature_maps.py, products.py",
        "A built-in encoder works on each distinct patch of a batch once, and multiplies only what "
        "the ReLU lets through. Batches that hardly repeat go to torch",
    ),
    "q_learning": (
        "fast/q_learning.py",
        "DQN and CQL update without autograd under the scalar head, and under the quantile head "
        "without dueling",
    ),
    "block_target": (
        "fast/block_target.py",
        "The target network passes over 256 samples at once, except under soft updates, priorities "
        "or noise",
    ),
    "adam": ("fast/adam.py", "Adam is one pass (timed on BC)"),
    "quantiles": ("fast/quantiles.py", "The quantile loss is one pass (head=quantile)"),
    "tile_decoding": ("data/tiles.py", "A kernel pastes tiles into frames"),
    "shifts": ("data/shifts.py", "A kernel shifts images (shift_pixels=4)"),
}
_RIVALS = PEERS | {"released": "release 0.2.1", "plain": "plain PyTorch", "compile": "compiled"}


_RESULTS = Path(__file__).parent / "results" / "speed.json"


def _stored() -> Any:
    return json.loads(_RESULTS.read_bytes()) if _RESULTS.exists() else {"rates": {}}


def _table(rows: list[dict[str, str]]) -> str:
    return table(rows) if rows else "Not measured yet.\n"


def _rows() -> dict[str, dict[str, dict[str, float]]]:
    """By case, then game, then entrant."""
    rows: dict[str, dict[str, dict[str, float]]] = {name: {} for name in _LABELS}
    for key, rates in sorted(_stored()["rates"].items()):
        name, game = key.split()
        rows[name][game] = rates
    return rows


def _ratio(rates: dict[str, float]) -> float:
    return rates["ours"] / rates[_rival(rates)]


def _rival(rates: dict[str, float]) -> str:
    return next(name for name in rates if name != "ours")


def _row(name: str, rates: dict[str, float]) -> dict[str, str]:
    rival = ", ".join(_RIVALS[part] for part in _rival(rates).split("+"))
    return {"what": _LABELS[name], "against": rival}


def _cell(rates: dict[str, float]) -> str:
    return f"{rates['ours']:.0f} / {rates[_rival(rates)]:.3g} = {_ratio(rates):.1f}×"


def machine() -> str:
    if not (found := _stored())["rates"]:
        return "Not measured yet.\n"
    facts = found["machine"]
    peers = ", ".join(f"{PEERS[name]} {version}" for name, version in found["versions"].items())
    return (
        f"Measured on {facts['cores']} cores of an {facts['cpu']} with {facts['vectors']}, torch "
        f"{facts['torch']} and Python {facts['python']}, beside\n{peers}.\n"
    )


def main_games() -> str:
    return _table(
        [
            _row(name, next(iter(games.values())))
            | {"geometric mean": f"{geometric_mean(map(_ratio, games.values())):.1f}×"}
            | {game: _cell(rates) for game, rates in games.items()}
            for name, games in _rows().items()
            if len(games) > 1
        ]
    )


def family() -> str:
    single = {name: games["pong"] for name, games in _rows().items() if list(games) == ["pong"]}
    return _table([_row(name, rates) | {"pong": _cell(rates)} for name, rates in single.items()])


TABLES = {each.__name__: each for each in (machine, main_games, family)}
