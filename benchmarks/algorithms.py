"""Every algorithm on the bundled Pong data, and how well offline estimates rank their policies.

python -m benchmarks.algorithms [SEED ...]    # it resumes, and keeps the rows of other seeds
"""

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
    *(f"algo={algo}" for algo in ("dqn", "qrdqn", "rem", "bc", "bcq", "iql", "cql")),
    "algo=bc subset.pick=best subset.fraction=0.5",
]
ONE_SEED_VARIANTS = [f"algo=cql head={head}" for head in ("quantile", "rem", "c51", "hl_gauss")]
ONE_SEED_VARIANTS += ["algo=crr", "algo=calql"]


def measure(job: tuple[int, str]) -> dict[str, Any]:
    seed, variant = job
    out = WORK / "algorithms" / f"{variant} seed={seed}"
    command(
        "train", *SHARED, *variant.split(), f"seed={seed}", f"out={out}", f"eval.fqe={seed == 0}"
    )
    results = load_results(out)
    last = results.curves.iloc[-1]
    row = {
        "settings": variant,
        "seed": seed,
        "score": results.runs.score.item(),
        "held-out action agreement": last.holdout_agreement,
        "held-out TD error": last.get("holdout_td_error"),
    }
    row |= last.filter(like="fqe_value").to_dict()
    print(row, flush=True)
    return row


if __name__ == "__main__":
    seeds = [int(word) for word in sys.argv[1:]] or SEEDS
    jobs = [(seed, variant) for seed in seeds for variant in VARIANTS]
    jobs += [(0, variant) for variant in ONE_SEED_VARIANTS if 0 in seeds]
    with ThreadPoolExecutor(usable_cores()) as pool:
        rows = pd.DataFrame(pool.map(measure, jobs)).round(4)
    kept = pd.read_csv(RESULTS / "algorithms.csv").query("seed not in @seeds")
    pd.concat([rows, kept]).to_csv(RESULTS / "algorithms.csv", index=False)
