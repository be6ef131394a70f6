"""Every algorithm on the bundled Pong data, and how well offline estimates rank their policies.

python -m benchmarks.algorithms    # it resumes
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pandas as pd

from benchmarks.environments import WORK
from benchmarks.measuring import RESULTS, command
from offline_dqn import load_results
from offline_dqn.system import usable_cores

SHARED = ["experiment=quickstart", "eval.points=1", "eval.holdout=0.1", "threads=1", "device=cpu"]
SEEDS = (0, 1, 2)
VARIANTS = [
    *(
        f"algo={algo}"
        for algo in ("dqn", "qrdqn", "rem", "bc", "bcq", "iql", "crr", "calql", "cql")
    ),
    "algo=bc subset.pick=best subset.fraction=0.5",
]
ONE_SEED_VARIANTS = [f"algo=cql head={head}" for head in ("quantile", "rem", "c51", "hl_gauss")]


def measure(job: tuple[int, str]) -> dict[str, Any]:
    seed, variant = job
    out = WORK / "algorithms" / f"{variant} seed={seed}"
    command("train", *SHARED, *variant.split(), f"seed={seed}", f"out={out}")
    results = load_results(out)
    last = results.curves.iloc[-1]
    row = {
        "settings": variant,
        "seed": seed,
        "score": results.runs.score.item(),
        "held-out action agreement": last.holdout_agreement,
        "held-out TD error": last.get("holdout_td_error"),
    }
    if seed == SEEDS[0]:
        words = [f"policy={out}", "episodes=0", "dataset=pong-quickstart"]
        line = [sys.executable, "-m", "offline_dqn.evaluate", *words, "device=cpu"]
        printed = subprocess.run(line, capture_output=True, text=True, check=True).stdout
        row |= {
            name: float(value) for name, value in (each.split(":") for each in printed.splitlines())
        }
    print(row, flush=True)
    return row


if __name__ == "__main__":
    jobs = [(seed, variant) for seed in SEEDS for variant in VARIANTS]
    jobs += [(SEEDS[0], variant) for variant in ONE_SEED_VARIANTS]
    with ThreadPoolExecutor(usable_cores()) as pool:
        rows = list(pool.map(measure, jobs))
    pd.DataFrame(rows).round(4).to_csv(RESULTS / "algorithms.csv", index=False)
