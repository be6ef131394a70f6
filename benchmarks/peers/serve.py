"""What the peers' scripts share. Each runs in its own environment, without offline_dqn."""

import json
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

BATCH, LR, EPS, GAMMA, SYNC, QUANTILES, ALPHA = 32, 5e-5, 3.125e-4, 0.99, 2000, 200, 1.0
IQN_SAMPLES = 64
_WARM_UP = {"cpu": 5, "cuda": 30}
Job = dict[str, Any]
Update = Callable[[], object]


def serve(package: str, build: Callable[[Job, Any], Update]) -> None:
    """Print the rate of the job on the command line. `build` returns a function for one update."""
    job = json.loads(sys.argv[1])
    torch.set_num_threads(job["threads"])
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # float32 means float32 on both sides
    update = build(job, dict(np.load(job["data"])))
    for _ in range(_WARM_UP[job["device"]]):
        update()
    started = _now()
    for _ in range(job["updates"]):
        update()
    print(json.dumps({"rate": job["updates"] / (_now() - started), "version": version(package)}))


def _now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def stacked(data: Any) -> np.ndarray:
    """(T, 4, 84, 84), for peers that sample fastest from whole stacks."""
    padded = np.concatenate([np.zeros((3, 84, 84), np.uint8), data["observations"]])
    return np.moveaxis(np.lib.stride_tricks.sliding_window_view(padded, 4, axis=0), -1, 1)
