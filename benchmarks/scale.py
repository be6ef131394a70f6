"""Opening, memory and sampling: `python -m benchmarks.scale [DATASET ...]`."""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import torch
from torch.utils.data import DataLoader

from benchmarks.measuring import collect, store
from offline_dqn import load_dataset
from offline_dqn.data.dataset import Dataset
from offline_dqn.data.selection import Selection
from offline_dqn.storage.seal import seal
from offline_dqn.storage.writer import write_dataset

REPLAYS = ["pong-replay", "breakout-replay", "qbert-replay"]
_HOLD_IN_MEMORY = """
import sys
from offline_dqn import load_dataset
from offline_dqn.data.selection import Selection
memory = Selection([load_dataset(sys.argv[1])]).memory()
print(memory.tiles.max(), memory.tile_ids.max(), flush=True)
sys.stdin.read()
"""


def milliseconds_each(items: Iterable[Any], count: int) -> float:
    """CPU time, after the first, which may compile."""
    items = iter(items)
    next(items)
    started = time.process_time()
    for _ in itertools.islice(items, count):
        pass
    return round(1000 * (time.process_time() - started) / count, 2)


def batch_milliseconds(data: Dataset | Selection) -> float:
    return milliseconds_each(((b.observations, b.next_observations) for b in data.batches()), 2000)


def seconds_to_first_batch(path: Path) -> float:
    started = time.perf_counter()
    _ = next(load_dataset(path).batches()).observations
    return round(time.perf_counter() - started, 2)


def measure(source: Path, folder: Path) -> dict[str, Any]:
    """On a copy, first as another program would have written it, and then as we do."""
    os.environ["OFFLINE_DQN_CACHE"] = str(folder / "cache")
    path = Path(shutil.copy(source, folder))
    with h5py.File(path, "r+") as file:
        file.attrs["copied"] = True  # any edit breaks the seal
    unsealed = seconds_to_first_batch(path)
    shutil.rmtree(folder / "cache")
    seal(path)
    first, later = seconds_to_first_batch(path), seconds_to_first_batch(path)
    dataset = load_dataset(path)
    windows = DataLoader(dataset.sequences(30), 32, shuffle=True)
    figures = {
        "transitions": len(dataset),
        "file_bytes_each": round(path.stat().st_size / len(dataset)),
        "memory_bytes_each": round(Selection([dataset]).memory().frame_bytes / len(dataset)),
        "first_open_seconds": first,
        "first_open_unsealed_seconds": unsealed,
        "later_open_seconds": later,
        "batch_milliseconds": batch_milliseconds(dataset),
        "sequence_batch_milliseconds": milliseconds_each(windows, 50),
    }
    print(path.name, figures, flush=True)
    return figures


def mixture_milliseconds(source: Dataset, folder: Path, count: int = 40) -> dict[int, float]:
    """A batch from one dataset, and from `count` files with one of its episodes each."""
    paths = [folder / f"part{number}.h5" for number in range(count)]
    for number, path in enumerate(paths):
        with write_dataset(path, source.header) as writer:
            writer.add(next(source.episodes([number % len(source.starts)])))
    mixture = Selection([load_dataset(path) for path in paths])
    return {1: batch_milliseconds(source), count: batch_milliseconds(mixture)}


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
    small = load_dataset("pong-quickstart")
    sources = [small, *map(load_dataset, sys.argv[1:] or REPLAYS)]
    seconds_to_first_batch(small.path)  # loads the compiled kernels
    with tempfile.TemporaryDirectory() as scratch:
        figures = {
            "datasets": {each.name: measure(each.path, Path(scratch)) for each in sources},
            "batch_milliseconds_by_datasets": mixture_milliseconds(small, Path(scratch)),
            "copies_held_by_two_runs": copies_in_memory(small.path),
        }
    store("scale", figures | {"collect_peak_megabytes": peaks})
