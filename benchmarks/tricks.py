"""What each fast path is worth: the CPU time of an update without it, over the time with it.

python -m benchmarks.tricks

The two sides take turns in one process, on play by the catalogue's Qbert agent.
"""

import time
from contextlib import AbstractContextManager, nullcontext
from statistics import median
from typing import Any, NamedTuple
from unittest.mock import patch

import torch

from benchmarks.cpu import frames_of
from benchmarks.measuring import store
from offline_dqn.agents.heads import Quantiles
from offline_dqn.agents.target import Target
from offline_dqn.cli.config import compose
from offline_dqn.data import shifts, tiles
from offline_dqn.fast import modules, q_learning
from offline_dqn.fast.adam import FastAdam
from offline_dqn.fast.block_target import BlockTarget
from offline_dqn.runs.settings import TrainSettings
from offline_dqn.training import hardware
from offline_dqn.training.learner import Learner, build_learner
from offline_dqn.training.plan import plan_run

TURNS, UPDATES = 11, 8
CPU = torch.device("cpu")


class Trick(NamedTuple):
    owner: Any
    name: str
    plain: Any
    keys: dict[str, Any] = {}  # noqa: RUF012


def _never(*_: Any) -> None:
    return None


TRICKS = {
    "feature_maps": Trick(modules.OnScreens, "repeating", _never),
    "q_learning": Trick(q_learning, "update", _never),
    "block_target": Trick(BlockTarget, "next_outputs", Target.next_outputs),
    "adam": Trick(FastAdam, "step", torch.optim.Adam.step, {"algo": "bc"}),
    "quantiles": Trick(modules._FastQuantiles, "td_loss", Quantiles.td_loss, {"head": "quantile"}),
    "tile_decoding": Trick(tiles, "runs_on_host", _never),
    "shifts": Trick(shifts, "runs_on_host", _never, {"shift_pixels": 4}),
}


def seconds(learner: Learner, context: AbstractContextManager[Any]) -> float:
    with context:
        started = time.thread_time()
        learner.advance(UPDATES, 0)
        return time.thread_time() - started


def worth(trick: Trick) -> float:
    keys = {"dataset": str(frames_of("qbert")), "target.sync_updates": 10**6} | trick.keys
    plan = plan_run(TrainSettings.check(compose("train", keys)))
    learner = build_learner(plan.algorithm, plan.data, plan.settings, CPU)
    ratios = (
        seconds(learner, patch.object(*trick[:3])) / seconds(learner, nullcontext())
        for _ in range(TURNS)
    )
    return round(median(ratios), 2)


if __name__ == "__main__":
    with hardware.configured(CPU, threads=1):
        figures = {name: worth(trick) for name, trick in TRICKS.items()}
    print(figures)
    store("tricks", {"time_without_over_with": figures})
