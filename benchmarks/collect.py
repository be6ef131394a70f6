"""What a step of `collect` costs its main thread, and all threads together, at 64 emulators.

python -m benchmarks.collect

The figures are CPU time: the difference between a long collection and a short one. `storing` is the
main thread's share of the checkpoints and of writing the file.
"""

import tempfile
import time
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.measuring import store
from offline_dqn.agents.policy import Policy
from offline_dqn.cli.config import compose
from offline_dqn.storage.staging import Journal
from offline_dqn.training.collect_settings import CollectSettings
from offline_dqn.training.collection import collect

SHORT, LONG = 6_000, 66_000
PARTS = ("acting_network", "storing", "rest_of_main_thread", "all_threads")


def cpu_seconds(policy: str, steps: int) -> np.ndarray:
    """One figure for each of `PARTS`."""
    spent = dict.fromkeys(PARTS, 0.0)

    def timed(owner: type, name: str, part: str) -> Any:
        method = getattr(owner, name)

        def timing(*arguments: Any) -> Any:
            started = time.thread_time()
            result = method(*arguments)
            spent[part] += time.thread_time() - started
            return result

        return patch.object(owner, name, timing)

    with (
        tempfile.TemporaryDirectory() as out,
        timed(Policy, "decide", "acting_network"),
        timed(Journal, "checkpoint", "storing"),
        timed(Journal, "write", "storing"),
    ):
        keys = {"game": "seaquest", "policy": policy, "emulators": 64, "out": f"{out}/a.h5"}
        settings = CollectSettings.check(compose("collect", keys | {"steps": steps}))
        thread, process = time.thread_time(), time.process_time()
        collect(settings)
        spent["rest_of_main_thread"] = time.thread_time() - thread - sum(spent.values())
        spent["all_threads"] = time.process_time() - process
    return np.array(list(spent.values()))


def microseconds_a_step(policy: str) -> dict[str, float]:
    cpu_seconds(policy, SHORT)  # loads compiled code
    extra = (cpu_seconds(policy, LONG) - cpu_seconds(policy, SHORT)) / (LONG - SHORT)
    return dict(zip(PARTS, (extra * 1e6).round(1).tolist(), strict=True))


if __name__ == "__main__":
    figures = {policy: microseconds_a_step(policy) for policy in ("random", "online")}
    print(figures)
    store("collect_steps", {"microseconds_a_step": figures})
