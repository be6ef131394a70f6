"""The GPU tests, then the GPU timings, with no network and within 8 minutes.

    python -m benchmarks.gpu [FOLDER]

Results go to FOLDER/gpu.json after every step, so a run that is cut off keeps what it has. A peer
is timed if this Python has it, or if `make bench` has made its environment.
"""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from benchmarks import measuring, peer
from benchmarks.cpu import CASES, Case, our_words
from benchmarks.environments import WORK
from benchmarks.measuring import RESULTS, collect, store, train

_SECONDS, _SECONDS_A_STEP = 460, 120
_CASE = CASES["quantile_cql"]
_ON_CARD = ["dataset=pong-quickstart", "device=cuda", "log.every_updates=2000"]
_PEER_UPDATES, _RUNS_AT_ONCE = 1000, 8


def tests() -> dict[str, Any]:
    measuring.python(
        "-m", "pytest", "-q", "-n", "6", "tests/fast/test_devices.py", "-k", "test_gpu"
    )
    return {"passed": True}


def one_run(case: Case, *words: str) -> dict[str, Any]:
    cost, [result] = train(*our_words(case), *words, *_ON_CARD, "updates=6000")
    return {"rate": result["updates_per_second"], "command_seconds": cost.seconds}


def card(*words: str) -> dict[str, Any]:
    """All updates over the whole command's time, so start-up counts against it."""
    sweep = ["updates=20000", f"seed=range({_RUNS_AT_ONCE})"]
    cost, results = train("-m", *our_words(_CASE), *words, *_ON_CARD, *sweep)
    return {"rate": sum(result["updates"] for result in results) / cost.seconds}


def online() -> dict[str, Any]:
    words = ["game=pong", "device=cuda", "emulators=64", "warmup_steps=2000"]
    short, long = (collect(*words, f"steps={steps}").seconds for steps in (10_000, 130_000))
    return {"rate": 120_000 / (long - short)}


def rival(entrant: str, case: str, processes: int = 1) -> dict[str, Any]:
    """The sum over its processes, each timed without its start-up."""
    name = entrant.partition("+")[0]
    if not (find_spec(name) or (WORK / "environments" / name / "ready").exists()):
        return {"not_run": f"{name} is not installed"}
    data = measuring.played("pong", 12_000, "policy=pong-quickstart", "emulators=16")
    peer.as_arrays(data)  # now, or the threads would all write it at once
    timing = partial(peer.rate, entrant, case, data, _PEER_UPDATES, device="cuda")
    with ThreadPoolExecutor(processes) as pool:
        rates = [pool.submit(timing) for _ in range(processes)]
    return {"rate": sum(rate.result() for rate in rates), "version": peer.versions[name]}


_IN_BFLOAT16 = "compile=true", "precision=bfloat16"
STEPS = {
    "tests": tests,
    "quantile": partial(one_run, _CASE),
    "quantile_compiled": partial(one_run, _CASE, "compile=true"),
    "quantile_peer": partial(rival, "d3rlpy+compile", "quantile_cql"),
    "card": card,
    "card_compiled": partial(card, "compile=true"),
    "card_peer": partial(rival, "d3rlpy+compile", "quantile_cql", _RUNS_AT_ONCE),
    "scalar": partial(one_run, CASES["cql"]),
    "scalar_compiled": partial(one_run, CASES["cql"], "compile=true"),
    "scalar_peer": partial(rival, "torchrl+compile", "cql"),
    "online": online,
    "bfloat16_compiled": partial(one_run, CASES["cql"], *_IN_BFLOAT16),
    "bfloat16_peer": partial(rival, "torchrl+compile+autocast", "cql"),
}

if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("error: torch finds no CUDA GPU here")
    figures: dict[str, Any] = {}
    end = time.monotonic() + _SECONDS
    for name, step in STEPS.items():
        measuring.deadline = min(end, time.monotonic() + _SECONDS_A_STEP)
        try:
            figures[name] = step() if time.monotonic() < end else {"not_run": "no time was left"}
        except (RuntimeError, subprocess.TimeoutExpired) as error:
            figures[name] = {"passed": False, "error": str(error)[-2000:]}
        print(name, figures[name], flush=True)
        store("gpu", figures, "cuda", Path(sys.argv[1]) if sys.argv[1:] else RESULTS)
    sys.exit(not all(each.get("passed", True) for each in figures.values()))
