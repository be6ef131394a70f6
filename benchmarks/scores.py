"""Runs a whole experiment, and keeps its results, without the policies, in `runs/`.

python -m benchmarks.scores EXPERIMENT ...    # it resumes
"""

import shutil
import sys

from benchmarks.environments import WORK
from benchmarks.score_tables import RUNS
from offline_dqn.cli.app import as_command
from offline_dqn.cli.sweep import train_command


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
    if not sys.argv[1:] or any("=" in word for word in sys.argv[1:]):
        sys.exit(__doc__)
    with as_command():
        for name in sys.argv[1:]:
            run_and_store(name)
