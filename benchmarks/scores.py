"""Runs a whole experiment, and stores its results as the pack `runs/EXPERIMENT/runs.zip`.

python -m benchmarks.scores EXPERIMENT ...    # it resumes
"""

import sys

from benchmarks.environments import WORK
from benchmarks.score_tables import RUNS
from offline_dqn.analysis.packs import PACK, packed
from offline_dqn.cli.app import as_command
from offline_dqn.cli.sweep import train_command


def run_and_store(experiment: str) -> None:
    # One folder for all, so that a run that two experiments share is done once.
    folders = train_command(["-m", f"experiment={experiment}", f"out={WORK / 'scores'}"])
    (RUNS / experiment).mkdir(exist_ok=True)
    (RUNS / experiment / PACK).write_bytes(packed(sorted(folder.path for folder in folders)))


if __name__ == "__main__":
    if not sys.argv[1:] or any("=" in word for word in sys.argv[1:]):
        sys.exit(__doc__)
    with as_command():
        for name in sys.argv[1:]:
            run_and_store(name)
