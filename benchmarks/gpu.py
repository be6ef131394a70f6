"""The GPU tests, then the GPU timings, with no network and within 8 minutes.

    python -m benchmarks.gpu [FOLDER]

Results go to FOLDER/gpu.json after every step, so a run that is cut off keeps what it has. d3rlpy
is timed if this Python has it, or if `make bench` has made its environment.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from benchmarks.cpu import CASES, frames_of
from benchmarks.environments import WORK
from benchmarks.measuring import RESULTS, SAME_MATHS, collect, store, train
from benchmarks.peer import Peer

_TEST_SECONDS = 210
_OURS = [*SAME_MATHS, *CASES["quantile_cql"].ours.split(), "device=cuda", "log.every_updates=2000"]


def tests() -> dict[str, Any]:
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "tests/training/test_devices.py",
        "-k",
        "test_gpu",
    ]
    return {"passed": subprocess.run(command, timeout=_TEST_SECONDS).returncode == 0}


def one_run() -> dict[str, Any]:
    _, [result] = train(*_OURS, f"dataset={frames_of('pong')}", "updates=20000")
    return {"updates_per_second": result["updates_per_second"]}


def d3rlpy() -> dict[str, Any]:
    python = (
        Path(sys.executable) if find_spec("d3rlpy") else WORK / "environments/d3rlpy/bin/python"
    )
    if not python.exists():
        return {"not_run": "d3rlpy is not installed"}
    peer = Peer("d3rlpy", python)
    rate = peer.rate("quantile_cql", frames_of("pong"), 1, 5, device="cuda", warm_up=20)
    return {"updates_per_second": rate, "version": peer.version}


def sweep() -> dict[str, Any]:
    with _shared_card() as mps:
        cost, results = train(
            "-m", *_OURS, f"dataset={frames_of('pong')}", "updates=16000", "seed=0,1,2,3"
        )
    rate = sum(result["updates_per_second"] for result in results)
    return {"updates_per_second": rate, "command_seconds": cost.seconds, "with_mps": mps}


def online() -> dict[str, Any]:
    words = ["game=pong", "recipe=paper", "device=cuda", "emulators=64", "warmup_steps=2000"]
    short, long = (collect(*words, f"steps={steps}").seconds for steps in (10_000, 130_000))
    return {"steps_per_second": 120_000 / (long - short)}


@contextmanager
def _shared_card() -> Iterator[bool]:
    """Under NVIDIA's MPS, where it is installed, processes use a card at once and not in turns."""
    control = shutil.which("nvidia-cuda-mps-control")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CUDA_MPS_PIPE_DIRECTORY"] = os.environ["CUDA_MPS_LOG_DIRECTORY"] = folder
        started = control is not None and subprocess.run([control, "-d"]).returncode == 0
        try:
            yield started
        finally:
            if control and started:
                subprocess.run([control], input=b"quit\n")


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("error: torch finds no CUDA GPU here")
    figures: dict[str, Any] = {}
    for step in (tests, one_run, online, sweep, d3rlpy):
        try:
            figures[step.__name__] = step()
        except (RuntimeError, subprocess.TimeoutExpired) as error:
            figures[step.__name__] = {"passed": False, "error": str(error)[-2000:]}
        print(step.__name__, figures[step.__name__], flush=True)
        store("gpu", figures, "cuda", Path(sys.argv[1]) if sys.argv[1:] else RESULTS)
    sys.exit(not all(each.get("passed", True) for each in figures.values()))
