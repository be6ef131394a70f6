"""Whole commands and Python calls, start-up included, on a small and a large input."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

from benchmarks.environments import WORK
from benchmarks.measuring import Cost, command, python, store
from benchmarks.score_tables import RUNS
from offline_dqn import load_dataset, load_results

Timings = Iterator[tuple[str, str, Cost]]
"""What was timed, the size of its input, and its cost. Each step may use an earlier one's files."""


class Size(NamedTuple):
    steps: int
    online_steps: int
    dataset: str
    updates: int
    sweep_runs: int
    reported_runs: Path
    episodes: int
    network: str


SIZES = {
    "small": Size(1_000, 1_000, "data.h5", 10, 2, Path("sweep"), 1, "small"),
    "large": Size(100_000, 20_000, "million.h5", 2_000, 40, RUNS / "benchmark", 30, "impala"),
}


def run(line: str) -> Cost:
    return command(*line.split())


def call(statement: str) -> Cost:
    return python("-c", f"from offline_dqn import {statement.partition('(')[0]}; {statement}")


def playing(steps: int) -> Timings:
    lines = {
        "collect policy=random": f"collect game=ms_pacman policy=random steps={steps} out=data.h5",
        "verify": "verify dataset=data.h5",
        "convert, to an action log": "convert source=data.h5 to=actions out=data.actions",
        "convert, from an action log": "convert source=data.actions out=rebuilt.h5",
        "convert, to Minari": "convert source=data.h5 to=minari out=minari/data-v0",
        "convert, from Minari": "convert source=minari/data-v0 out=imported.h5",
    }
    for what, line in lines.items():
        yield what, f"{steps:,} steps", run(line)


def learning_online(steps: int) -> Timings:
    line = f"collect game=ms_pacman steps={steps} warmup_steps=500 out=online.h5"
    yield "collect", f"{steps:,} steps", run(line)


def reading(dataset: str) -> Timings:
    size = f"{len(load_dataset(dataset)):,} steps"
    yield "describe", size, run(f"describe dataset={dataset}")
    yield "verify replay=false", size, run(f"verify dataset={dataset} replay=false")
    first_batch = f"load_dataset('{dataset}').batches().__next__()"
    yield "load_dataset(), to a first batch", size, call(first_batch)
    yield "the same again", size, call(first_batch)


def learning(dataset: str, updates: int) -> Timings:
    size = f"{updates:,} updates"
    yield "train", size, run(f"train dataset={dataset} updates={updates} eval.episodes=0")
    statement = f"fit('{dataset}', updates={updates}, eval=dict(episodes=0), out='fitted')"
    yield "fit()", size, call(statement)


def sweeping(runs: int) -> Timings:
    line = f"train -m dataset=data.h5 seed=range({runs}) updates=10 eval.episodes=0 out=sweep"
    yield "train -m, 10 updates a run", f"{runs} runs", run(line)
    yield "the same, with nothing left to do", f"{runs} runs", run(line)


def reporting(folder: Path) -> Timings:
    size = f"{len(load_results(folder).runs)} runs"
    yield "report", size, command("report", f"runs={folder}")
    yield "load_results()", size, call(f"load_results({str(folder)!r})")


def using_a_policy(episodes: int, network: str) -> Timings:
    line = f"evaluate policy=qbert-final episodes={episodes}"
    yield "evaluate", f"episodes={episodes}", run(line)
    run(f"train dataset=data.h5 network={network} updates=1 eval.episodes=0 out=policy")
    yield "export", f"network={network}", run("export policy=policy out=policy.onnx")


def timings(size: Size) -> Timings:
    yield from playing(size.steps)
    yield from learning_online(size.online_steps)
    yield from reading(size.dataset)
    yield from learning(size.dataset, size.updates)
    yield from sweeping(size.sweep_runs)
    yield from reporting(size.reported_runs)
    yield from using_a_policy(size.episodes, size.network)


if __name__ == "__main__":
    million = load_dataset("qbert-replay").path
    rows: dict[str, dict] = {}
    WORK.mkdir(exist_ok=True)
    for name in SIZES:
        with tempfile.TemporaryDirectory(dir=WORK) as folder, chdir(folder):
            os.environ["OFFLINE_DQN_CACHE"] = f"{folder}/cache"
            Path("million.h5").symlink_to(million)
            for what, size, cost in timings(SIZES[name]):
                print(f"{what}, {size}: {cost.seconds:.1f} s", flush=True)
                own = rows.setdefault(what, {})
                own[name] = {"input": size, "seconds": round(cost.seconds, 2)}
    store("commands", {"rows": rows})
