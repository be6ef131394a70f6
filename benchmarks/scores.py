"""Runs an experiment, or a part of it, and adds its results to the pack `runs/EXPERIMENT/runs.zip`.

python -m benchmarks.scores EXPERIMENT [KEY=VALUE ...]    # it resumes
"""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.environments import WORK
from benchmarks.score_tables import RUNS
from offline_dqn.analysis.packs import PACK, packed
from offline_dqn.cli.app import as_command
from offline_dqn.cli.sweep import train_command

OUT = WORK / "scores"
"""One folder for all, so that a run that two experiments share is done once."""


def add_to_pack(pack: Path, folders: list[Path]) -> None:
    """A stored run stays, unless one of these has its name."""
    with tempfile.TemporaryDirectory() as scratch:
        if pack.exists():
            shutil.unpack_archive(pack, scratch)
        runs = {folder.name: folder for folder in (*Path(scratch).iterdir(), *folders)}
        content = packed(runs[name] for name in sorted(runs))
    pack.parent.mkdir(exist_ok=True)
    pack.write_bytes(content)


if __name__ == "__main__":
    if not sys.argv[1:] or "=" in sys.argv[1]:
        sys.exit(__doc__)
    _, experiment, *keys = sys.argv
    with as_command():
        finished = train_command(["-m", f"experiment={experiment}", *keys, f"out={OUT}"])
        add_to_pack(RUNS / experiment / PACK, [folder.path for folder in finished])
