"""The product as a user gets it: from a wheel, outside the checkout, following the README."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from support import ROOT, run

TINY = {
    "": ["seeds=[0]", "updates=8", "eval.episodes=1"],
    "collect": ["steps=300", "emulators=2", "warmup_steps=100", "protocol.max_episode_steps=50"],
    "train": ["updates=8", "seed=0", "eval.episodes=1", "eval.points=1"],
    "evaluate": ["episodes=1"],
}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name in ("offline_dqn", "conf", "datasets"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    install = ["install", "-q", "--no-deps", "--no-build-isolation", "--target", site, source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    return os.environ | {"PYTHONPATH": str(site)}


def test_the_quickstart_runs_from_a_wheel(installed, tmp_path):
    run("", "out=2024_01 é", *TINY[""], env=installed, cwd=tmp_path)
    out = tmp_path / "2024_01 é"
    assert sorted(pd.read_csv(out / "report" / "results.csv").algo) == ["cql", "dqn"]
    assert "favours staying close to" in (out / "report" / "report.html").read_text(
        encoding="utf-8"
    )
    where = "from offline_dqn import load_dataset\nfrom offline_dqn.cli import config\n"
    where += "print(config.CONF, load_dataset('pong-quickstart').path)"
    paths = subprocess.check_output(
        [sys.executable, "-c", where], env=installed, cwd=tmp_path, text=True
    )
    assert paths.count(installed["PYTHONPATH"]) == 2


def test_the_readmes_commands_work(installed, tmp_path):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    commands = re.findall(r"^python -m offline_dqn\.(\w+) (.*)$", readme, re.MULTILINE)
    assert {"collect", "train", "report"} <= {command for command, _ in commands}
    for command, line in commands:
        tiny = TINY.get(command, [])
        if "experiment=" in line:  # rebuilding its own datasets would take many minutes
            tiny = [*tiny, "dataset=pong-quickstart"]
        keys = {word.partition("=")[0] for word in tiny}
        words = [
            word for word in shlex.split(line, comments=True) if word.partition("=")[0] not in keys
        ]
        run(command, *words, *tiny, env=installed, cwd=tmp_path)
    for folder, runs in (("report", 3), ("report/mine", 2)):
        assert len(pd.read_csv(tmp_path / folder / "results.csv")) == runs
