"""What a step of `collect` costs its main thread, and all threads together, at 64 emulators.

python -m benchmarks.collect

The figures are CPU time: the difference between a long collection and a short one.
"""

import tempfile
import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.measuring import store
from offline_dqn.agents.policy import Policy
from offline_dqn.cli.config import compose
from offline_dqn.training.collect_settings import CollectSettings
from offline_dqn.training.collection import collect

SHORT, LONG = 6_000, 36_000


def cpu_seconds(policy: str, steps: int) -> np.ndarray:
    """Of the main thread outside the network, of the network there, and of the whole process."""
    in_network = [0.0]

    def timed(decide: Callable[..., Any]) -> Callable[..., Any]:
        def deciding(*arguments: Any) -> Any:
            started = time.thread_time()
            decision = decide(*arguments)
            in_network[0] += time.thread_time() - started
            return decision

        return deciding

    with tempfile.TemporaryDirectory() as out, patch.object(Policy, "decide", timed(Policy.decide)):
        keys = {"game": "seaquest", "policy": policy, "emulators": 64, "out": f"{out}/a.h5"}
        settings = CollectSettings.check(compose("collect", keys | {"steps": steps}))
        thread, process = time.thread_time(), time.process_time()
        collect(settings)
        main = time.thread_time() - thread - in_network[0]
        return np.array([main, in_network[0], time.process_time() - process])


def microseconds_a_step(policy: str) -> dict[str, float]:
    cpu_seconds(policy, SHORT)  # loads compiled code
    extra = (cpu_seconds(policy, LONG) - cpu_seconds(policy, SHORT)) / (LONG - SHORT)
    names = ("main_thread", "acting_network", "all_threads")
    return dict(zip(names, (extra * 1e6).round(1).tolist(), strict=True))


if __name__ == "__main__":
    figures = {policy: microseconds_a_step(policy) for policy in ("random", "online")}
    print(figures)
    store("collect_steps", {"microseconds_a_step": figures})
