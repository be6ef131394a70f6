"""What the benchmarks share: running our commands, their data, and storing results."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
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
    *("recipe=paper", "published_for=null", "network=nature", "eval.episodes=0"),
    *("optimizer.name=adam", "optimizer.lr=5e-5", "optimizer.eps=3.125e-4"),
]
"""As in peers/serve.py."""
RELEASE = "40f0527"
deadline: float | None = None
"""A time of `time.monotonic`, at which a command is stopped."""


class Cost(NamedTuple):
    seconds: float
    peak_megabytes: float


def seconds_left() -> float | None:
    return None if deadline is None else deadline - time.monotonic()


def command(name: str, *words: object, tree: Path | None = None) -> Cost:
    """Run one of our commands as a user would, from this checkout or from another `tree`."""
    return python("-m", f"offline_dqn.{name}", *words, tree=tree)


def python(*words: object, tree: Path | None = None) -> Cost:
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        line = [sys.executable, *map(str, words)]
        process = subprocess.Popen(line, stdout=log, stderr=log, cwd=tree)
        timer = threading.Timer(seconds_left() or threading.TIMEOUT_MAX, process.kill)
        timer.daemon = True
        timer.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        timer.cancel()
        if status:
            log.seek(0)
            raise RuntimeError(f"{' '.join(line)} failed:\n{log.read()}")
    return Cost(seconds, usage.ru_maxrss / 1024)


def train(*words: object, tree: Path | None = None) -> tuple[Cost, list[dict[str, Any]]]:
    """The cost of a `train` command, and the result of each of its runs."""
    with tempfile.TemporaryDirectory() as out:
        cost = command("train", *words, f"out={out}", tree=tree)
        return cost, [json.loads(path.read_bytes()) for path in Path(out).glob("*/result.json")]


def released() -> Path:
    """The files of the last release, from this checkout's history."""
    tree = WORK / RELEASE
    if not tree.exists():
        subprocess.run(["git", "archive", "-o", f"{tree}.tar", RELEASE], check=True)
        shutil.unpack_archive(f"{tree}.tar", tree)
    return tree


def collect(*words: object) -> Cost:
    with tempfile.TemporaryDirectory() as out:
        return command("collect", *words, f"out={out}/data.h5")


def played(game: str, steps: int, *words: str) -> Path:
    """Real play, collected on first use."""
    path = WORK / "data" / f"{game}-{steps}.h5"
    if not path.exists():
        command("collect", f"game={game}", *words, f"steps={steps}", f"out={path}")
    return path


def store(name: str, figures: dict[str, Any], device: str = "cpu", folder: Path = RESULTS) -> None:
    machine = describe_machine(torch.device(device))
    del machine["threads"]
    machine |= {
        "vectors": torch.backends.cpu.get_cpu_capability(),
        "cores": usable_cores(),
        "python": sys.version.split()[0],
        "ale-py": version("ale-py"),
    }
    write_json(folder / f"{name}.json", figures | {"machine": machine})
