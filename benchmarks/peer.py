"""Timing a peer, in a process and an environment of its own."""

import json
import os
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from benchmarks.environments import WORK, peer_python
from benchmarks.measuring import seconds_left
from offline_dqn import load_dataset

NAMES = {
    "tianshou": "Tianshou",
    "d3rlpy": "d3rlpy",
    "torchrl": "TorchRL",
    "sb3": "Stable-Baselines3",
}
versions: dict[str, str] = {}
"""Of the peers that have been timed."""


def variants(name: str) -> list[str]:
    """d3rlpy compiles only on a GPU."""
    return [name] if name == "d3rlpy" else [name, f"{name}+compile"]


def python_of(name: str) -> Path:
    return Path(sys.executable) if find_spec(name) else peer_python(name)


def rate(entrant: str, case: str, dataset: Path, updates: int, **options: Any) -> float:
    """Updates a second. An entrant is a peer, with `+compile` or `+autocast` where it has them."""
    name, *switches = entrant.split("+")
    job = {
        "case": case,
        "data": str(as_arrays(dataset)),
        "game": load_dataset(dataset).header.protocol.name,
        "updates": updates,
        "threads": 1,
        "device": "cpu",
        "switches": switches,
    }
    line = [python_of(name), Path(__file__).parent / "peers" / f"with_{name}.py"]
    caches = {"TORCHINDUCTOR_CACHE_DIR": str(WORK / "compiled")}
    done = subprocess.run(
        [*line, json.dumps(job | options)],
        capture_output=True,
        text=True,
        env=os.environ | caches,
        timeout=seconds_left(),
    )
    if done.returncode:
        raise RuntimeError(f"{entrant} failed on {case}:\n{done.stderr}")
    answer = json.loads(done.stdout.splitlines()[-1])
    versions[name] = answer["version"]
    return float(answer["rate"])


@cache
def as_arrays(dataset: Path) -> Path:
    path = WORK / f"{load_dataset(dataset).content_hash[:16]}.npz"
    if not path.exists():
        with h5py.File(dataset) as file:
            names = ("observations", "actions", "terminals", "timeouts")
            np.savez(
                path,
                rewards=file["rewards"][:].clip(-1, 1),
                num_actions=file.attrs["num_actions"],
                **{name: file[name][:] for name in names},
            )
    return path
