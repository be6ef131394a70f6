"""Opening, memory and sampling at 1M and 10M transitions. Collecting takes 25 minutes."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from benchmarks.environments import WORK
from benchmarks.measuring import GAMES, collect, played, store
from offline_dqn import load_dataset
from offline_dqn.data.selection import Selection
from offline_dqn.storage.writer import write_dataset

MILLION = 1_000_000
_HOLD_IN_MEMORY = """
import sys
from offline_dqn import load_dataset
from offline_dqn.data.selection import Selection
memory = Selection([load_dataset(sys.argv[1])]).memory()
print(memory.tiles.max(), memory.tile_ids.max(), flush=True)
sys.stdin.read()
"""


def million(game: str) -> Path:
    return played(game, MILLION)


def ten_million() -> Path:
    """Seaquest's million, ten times over: right for time, but kinder to memory than new play."""
    path, source = WORK / "data" / "seaquest-ten-times.h5", load_dataset(million("seaquest"))
    if not path.exists():
        with write_dataset(path, source.header, level=1) as writer:
            for episode in source.episodes():
                for _ in range(10):
                    writer.add(episode)
    return path


def measure(path: Path) -> dict[str, Any]:
    opening = []
    for _ in range(2):
        started = time.perf_counter()
        batches = load_dataset(path).batches()
        next(batches)
        opening.append(round(time.perf_counter() - started, 2))
    started = time.perf_counter()
    for batch in itertools.islice(batches, 1000):
        _ = batch.observations, batch.next_observations
    milliseconds, dataset = time.perf_counter() - started, load_dataset(path)
    figures = {
        "transitions": len(dataset),
        "file_bytes_each": round(path.stat().st_size / len(dataset)),
        "memory_bytes_each": round(Selection([dataset]).memory().frame_bytes / len(dataset)),
        "first_open_seconds": opening[0],
        "later_open_seconds": opening[1],
        "batch_milliseconds": round(milliseconds, 2),
    }
    print(path.name, figures, flush=True)
    return figures


def copies_in_memory(path: Path, processes: int = 2) -> float:
    """How many copies of the frames several runs hold between them, by Linux's accounting."""
    command = [sys.executable, "-c", _HOLD_IN_MEMORY, path]
    runs = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        for _ in range(processes)
    ]
    for run in runs:
        assert run.stdout and run.stdout.readline()
    kilobytes = 0
    for run in runs:
        _, *mappings = Path(f"/proc/{run.pid}/smaps").read_text().split("/tile")
        kilobytes += sum(int(mapping.split("Pss:")[1].split()[0]) for mapping in mappings)
    for run in runs:
        run.communicate()
    return round(1024 * kilobytes / Selection([load_dataset(path)]).memory().frame_bytes, 2)


def collect_megabytes() -> dict[int, int]:
    """Peak memory at two lengths of run, both past the replay's capacity. Updates are made rare."""
    words = ["game=seaquest", "replay_capacity=10000", "steps_per_update=256", "device=cpu"]
    return {n: round(collect(*words, f"steps={n}").peak_megabytes) for n in (30_000, 120_000)}


if __name__ == "__main__":
    peaks = collect_megabytes()  # first: a child's peak is never below its parent's
    torch.set_num_threads(1)
    paths = {"pong-quickstart": load_dataset("pong-quickstart").path}
    paths |= {game: million(game) for game in GAMES if game != "pong"} | {
        "seaquest, ten times over": ten_million()
    }
    with tempfile.TemporaryDirectory(dir=WORK) as cache:
        os.environ["OFFLINE_DQN_CACHE"] = cache
        datasets = {name: measure(path) for name, path in paths.items()}
        shared = copies_in_memory(paths["seaquest"])
    store(
        "scale",
        {"datasets": datasets, "copies_held_by_two_runs": shared, "collect_peak_megabytes": peaks},
    )
