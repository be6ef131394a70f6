"""What the benchmarks share: running our commands, their data, and storing results."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import torch

from benchmarks.environments import WORK
from offline_dqn.files import write_json
from offline_dqn.system import usable_cores
from offline_dqn.training.hardware import describe_machine

GAMES = ["pong", "breakout", "qbert", "seaquest", "asterix"]
RESULTS = Path(__file__).parent / "results"
SAME_MATHS = [
    *("recipe=paper", "eval.episodes=0", "target.sync_updates=2000"),
    *("optimizer.name=adam", "optimizer.lr=5e-5", "optimizer.eps=3.125e-4"),
]
"""As in peers/serve.py."""


class Cost(NamedTuple):
    seconds: float
    peak_megabytes: float


def command(name: str, *words: object) -> Cost:
    """Run one of our commands as a user would."""
    return python("-m", f"offline_dqn.{name}", *words)


def python(*words: object) -> Cost:
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        line = [sys.executable, *map(str, words)]
        process = subprocess.Popen(line, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        if status:
            log.seek(0)
            raise RuntimeError(f"{' '.join(line)} failed:\n{log.read()}")
    return Cost(seconds, usage.ru_maxrss / 1024)


def train(*words: object) -> tuple[Cost, list[dict[str, Any]]]:
    """The cost of a `train` command, and the result of each of its runs."""
    with tempfile.TemporaryDirectory() as out:
        cost = command("train", *words, f"out={out}")
        return cost, [json.loads(path.read_bytes()) for path in Path(out).glob("*/result.json")]


def collect(*words: object) -> Cost:
    with tempfile.TemporaryDirectory() as out:
        return command("collect", *words, f"out={out}/data.h5")


def played(game: str, steps: int, *words: str) -> Path:
    """Real play, collected on first use: random, unless `words` say otherwise."""
    path = WORK / "data" / f"{game}-{steps}.h5"
    if not path.exists():
        command("collect", f"game={game}", "policy=random", *words, f"steps={steps}", f"out={path}")
    return path


def spread(values: list[float]) -> dict[str, float]:
    figures = {"median": statistics.median(values), "min": min(values), "max": max(values)}
    return {name: float(f"{value:.4g}") for name, value in figures.items()}


def store(name: str, figures: dict[str, Any], device: str = "cpu", folder: Path = RESULTS) -> None:
    machine = describe_machine(torch.device(device))
    del machine["threads"]
    machine |= {
        "cores": usable_cores(),
        "python": sys.version.split()[0],
        "ale-py": version("ale-py"),
    }
    write_json(folder / f"{name}.json", {"machine": machine, **figures})
