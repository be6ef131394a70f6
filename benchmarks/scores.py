"""Runs the experiments behind docs/results.md, and keeps their results in `runs/`.

python -m benchmarks.scores [EXPERIMENT ...]    # by default, all; it resumes
"""

import shutil
import sys

from benchmarks.environments import WORK
from benchmarks.score_tables import RUNS
from offline_dqn.cli.app import one_line_errors
from offline_dqn.cli.sweep import train_command

EXPERIMENTS = [
    *("tune_dqn", "tune_bc", "tune_cql"),
    *("cpu_benchmark", "pong_alpha", "pong_size", "pong_one_step", "pong_longer"),
]


def run_and_store(experiment: str) -> None:
    # One folder for all, so that a run that two experiments share is done once.
    folders = train_command(["-m", f"experiment={experiment}", f"out={WORK / 'scores'}"])
    shutil.rmtree(RUNS / experiment, ignore_errors=True)
    for folder in folders:
        kept = RUNS / experiment / folder.path.name
        kept.mkdir(parents=True)
        for file in (folder.plan, folder.result, folder.metrics, folder.episodes):
            shutil.copy(file, kept)


if __name__ == "__main__":
    with one_line_errors():
        for name in sys.argv[1:] or EXPERIMENTS:
            run_and_store(name)
