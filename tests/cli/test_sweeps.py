"""Sweeps through each launcher, and sweeps that are killed."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import command_line, quick_fit, run, start, wait_for

from offline_dqn import load_results
from offline_dqn.cli.config import compose
from offline_dqn.runs.folder import RunFolder
from offline_dqn.runs.settings import TrainSettings
from offline_dqn.training import together
from offline_dqn.training.plan import plan_run

KILLS = int(os.environ.get("KILLS", "3"))


def outcomes(out):
    return {
        folder.name: (
            json.loads((folder / "result.json").read_text())["weights_sha256"],
            (folder / "metrics.csv").read_text(),
        )
        for folder in out.glob("[!.]*")
    }


def sweep(dataset, out, updates=16):
    return [
        "-m",
        f"dataset={dataset.path}",
        f"out={out}",
        f"updates={updates}",
        "eval.episodes=0",
        "device=cpu",
    ]


@pytest.fixture(scope="module")
def serial(breakout, tmp_path_factory):
    out = tmp_path_factory.mktemp("serial")
    for algo in ("dqn", "cql"):
        quick_fit(breakout, out, algo)
    return outcomes(out)


def workers(out):
    """The processes that hold a run's lock."""
    locks = {str(path.stat().st_ino) for path in out.glob("*/.lock")}
    held = (line.split() for line in Path("/proc/locks").read_text().splitlines())
    return [int(lock[4]) for lock in held if lock[5].rpartition(":")[2] in locks]


def parent_of(pid):
    return int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(pid)]))


def test_two_sweeps_at_once_do_each_run_once_and_a_third_skips_them(breakout, serial, tmp_path):
    words = [*sweep(breakout, tmp_path), "algo=dqn,cql"]
    both = [start("train", *words) for _ in range(2)]
    first = wait_for(lambda: list(tmp_path.glob("*/result.json")))[0]
    written = first.stat().st_mtime_ns
    for process in both:
        errors = process.communicate()[1]
        assert process.returncode == 0, errors
    assert "skipping 2 finished" in run("train", *words).stdout
    assert first.stat().st_mtime_ns == written
    assert outcomes(tmp_path) == serial


def test_runs_stepped_in_turn_start_as_room_allows_and_fail_alone(breakout, serial, tmp_path):
    """What a GPU's process does, with the card's memory stood in for by a count of open runs."""
    jobs = []
    for keys in ({"algo": "dqn"}, {"optimizer.lr": 1e38, "dueling": False}, {"algo": "cql"}):
        keys |= {"dataset": str(breakout.path), "out": str(tmp_path), "device": "cpu"}
        keys |= {"updates": 16, "eval.episodes": 0}
        settings = TrainSettings.check(compose("train", keys))
        plan = plan_run(settings)
        plan.create_folder()
        jobs.append(together.Job(settings, plan.folder.path))
    # In the last case, a run that is only being scored has given up its place.
    for room, most_runs, at_once in ((100, 8, 3), (2, 8, 1), (100, 1, 3)):
        open_runs = []

        def free_bytes(room=room, open_runs=open_runs):
            open_runs.append(len(workers(tmp_path)))
            return room - open_runs[-1]

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(together, "_STEPS_TO_SETTLE", 0)
            together.in_turn(jobs, free_bytes, most_runs, cores=0)
        assert 1 + (at_once > 1) <= max(open_runs) <= at_once
        assert "diverged" in RunFolder(jobs[1].folder).read_status()["error"]
        shutil.rmtree(jobs[1].folder)
        assert outcomes(tmp_path) == serial
        for job in jobs:
            shutil.rmtree(job.folder, ignore_errors=True)
            plan_run(job.settings).create_folder()


def test_a_search_raises_the_score_and_its_trials_are_counted(breakout, tmp_path):
    words = [*sweep(breakout, tmp_path, updates=8), "eval.episodes=1", "eval.points=1"]
    words += ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=3", "algo.alpha=interval(0.1,2.0)"]
    output = run("train", *words).stdout
    results = load_results(tmp_path)
    assert len(results.runs) == 3
    best = json.loads(Path(output.split("scoring trial: ")[1].strip(), "result.json").read_text())
    assert best["score"] == results.runs.score.max()


def test_a_ray_cluster_of_two_nodes_gives_the_serial_results(breakout, serial, tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rn", "true"]).returncode:
        pytest.skip("Ray is only run inside a loopback-only network namespace")
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    quiet = {
        "HOME": str(tmp_path),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
    }
    train = command_line("train", *sweep(breakout, "runs"), "algo=dqn,cql", "hydra/launcher=ray")
    done = subprocess.run(
        ["unshare", "-rn", sys.executable, Path(__file__).with_name("on_ray_cluster.py"), *train],
        env=os.environ | quiet,
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert outcomes(tmp_path / "runs") == serial


def test_failed_and_killed_runs_do_not_stop_the_others(breakout, tmp_path):
    words = [*sweep(breakout, tmp_path), "dueling=false", "optimizer.lr=1e-4,1e38,1e-3"]
    process = start("train", *words, "hydra.launcher.n_jobs=1")
    os.kill(wait_for(lambda: workers(tmp_path))[0], signal.SIGKILL)
    output, errors = process.communicate()
    assert process.returncode == 1
    assert "2 of 3 runs failed" in errors
    assert ("SIGKILL" in output, "diverged" in output) == (True, True)
    assert sorted(load_results(tmp_path).runs.status) == ["failed", "failed", "not evaluated"]


def test_kills_at_random_moments_change_nothing(breakout, tmp_path):
    """KILLS=20 gives the full trial."""
    updates, out, rng = 64 * KILLS, tmp_path / "killed", random.Random(0)
    quick_fit(breakout, tmp_path / "whole", updates=updates, log={"every_updates": 20})
    words = [*sweep(breakout, out, updates)[1:], "threads=1", "log.every_updates=20"]

    def saved_at():
        return [path.stat().st_mtime_ns for path in out.glob("*/checkpoint.pt")]

    for _ in range(KILLS):
        before, process = saved_at(), start("train", *words, "checkpoint_seconds=0")
        wait_for(lambda before=before: saved_at() != before)
        time.sleep(rng.uniform(0, 0.2))
        process.kill()
        process.communicate()
        assert not list(out.glob("*/result.json"))
    run("train", *words)
    assert outcomes(out) == outcomes(tmp_path / "whole")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_runs_end_with_their_sweep(breakout, tmp_path, number):
    process = start("train", *sweep(breakout, tmp_path, updates=10**6), "seed=0,1,2")
    wait_for(lambda: list(tmp_path.glob("*/status.json")))
    process.send_signal(number)
    process.wait()
    wait_for(lambda: not workers(tmp_path), seconds=30)
    assert set(load_results(tmp_path).runs.status) == {"unfinished"}


def test_a_pre_empted_submitit_job_is_requeued_and_resumes(breakout, tmp_path):
    quick_fit(breakout, tmp_path / "whole", updates=400)
    out = tmp_path / "my runs"
    words = [*sweep(breakout, out, updates=400), "hydra/launcher=submitit_local"]
    process = start("train", *words, "checkpoint_seconds=0.2")
    wait_for(lambda: list(out.glob("*/checkpoint.pt")))
    [worker] = workers(out)
    job = parent_of(worker)
    for pid in (worker, job):  # as Slurm does
        os.kill(pid, signal.SIGTERM)
    before = next(out.glob("*/checkpoint.pt")).stat().st_mtime_ns
    wait_for(lambda: next(out.glob("*/checkpoint.pt")).stat().st_mtime_ns != before)
    os.kill(job, signal.SIGUSR2)
    errors = process.communicate()[1]
    assert process.returncode == 0, errors
    assert any("requeue" in log.read_text().lower() for log in out.rglob("*_log.out"))
    assert outcomes(out) == outcomes(tmp_path / "whole")
    submitted = sorted(out.rglob("*_log.out"))
    assert "skipping 1 finished" in run("train", *words).stdout
    assert sorted(out.rglob("*_log.out")) == submitted
