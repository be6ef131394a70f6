"""What the peers' scripts share. Each runs in its own environment, without offline_dqn."""

import json
import os
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

BATCH, LR, EPS, GAMMA, SYNC, QUANTILES, ALPHA = 32, 5e-5, 3.125e-4, 0.99, 2000, 200, 1.0
Job = dict[str, Any]
Update = Callable[[], object]


def serve(package: str, build: Callable[[Job, Any], Update]) -> None:
    """Answer each job on standard input with a rate. `build` returns a function for one update.

    The process lives on between jobs, so no peer pays for its imports twice.
    """
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # the peers log to standard output
    print("ready", file=answers, flush=True)
    for line in sys.stdin:
        job = json.loads(line)
        torch.set_num_threads(job["threads"])
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
        update = build(job, dict(np.load(job["data"])))
        for _ in range(job["warm_up"]):
            update()
        started, count = _now(), 0
        while time.perf_counter() - started < job["seconds"]:
            update()
            count += 1
        answer = {"rate": count / (_now() - started), "version": version(package)}
        del update
        print(json.dumps(answer), file=answers, flush=True)


def _now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def stacked(data: Any) -> np.ndarray:
    """(T, 4, 84, 84), for peers that sample fastest from whole stacks."""
    padded = np.concatenate([np.zeros((3, 84, 84), np.uint8), data["observations"]])
    return np.moveaxis(np.lib.stride_tricks.sliding_window_view(padded, 4, axis=0), -1, 1)
