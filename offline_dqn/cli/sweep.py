"""The `train` command: one run, or a sweep of them under one progress bar."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from offline_dqn.cli.app import launch, list_jobs
from offline_dqn.cli.worker import Job, supervise
from offline_dqn.errors import UserError
from offline_dqn.progress import progress_bar
from offline_dqn.runs.folder import RunFolder, read_json
from offline_dqn.runs.settings import TrainSettings
from offline_dqn.system import usable_cores

if TYPE_CHECKING:
    from offline_dqn.training.plan import Plan

RUNS_PER_GPU = 4
_LOCAL_LAUNCHERS = ("joblib", "basic")


def train_command(argv: list[str]) -> list[RunFolder]:
    jobs = list_jobs("train", argv)
    all_settings = [TrainSettings.check(config) for config in jobs.configs]
    if not all_settings:
        return []
    from offline_dqn.training.offline import train
    from offline_dqn.training.plan import plan_run

    opened: dict = {}
    elsewhere = jobs.multirun and jobs.launcher not in _LOCAL_LAUNCHERS
    plans = [
        # A cluster's workers may have the GPU that this machine lacks.
        plan_run(
            settings.model_copy(update={"device": "cpu"}) if elsewhere else settings, None, opened
        )
        for settings in all_settings
    ]
    if jobs.multirun:
        _sweep(plans, all_settings, argv, jobs.launcher)
    else:
        train(plans[0])
    folders = list({plan.folder.path: plan.folder for plan in plans}.values())
    _summarise(folders)
    return folders


def _sweep(
    plans: list["Plan"], settings: list[TrainSettings], argv: list[str], launcher: str
) -> None:
    jobs: dict[int, Job] = {}
    waiting: dict[Path, Plan] = {}
    for number, plan in enumerate(plans):
        plan.create_folder()
        if not plan.folder.finished and plan.folder.path not in waiting:
            if plan.folder.read_status()["state"] == "failed":
                plan.folder.status.unlink(missing_ok=True)
            waiting[plan.folder.path] = plan
            # A user's file may keep state, and a cluster gives each job resources of its own.
            shares_process = launcher in _LOCAL_LAUNCHERS and "source" not in plan.settings.algo
            for_worker = _for_worker(settings[number], plan)
            jobs[number] = Job(for_worker, plan.folder.path, number, shares_process)
    if skipped := sum(plan.folder.finished for plan in plans):
        print(f"skipping {skipped} finished of {len(plans)} runs", flush=True)
    if not jobs:
        return
    argv = [*_launcher_defaults(launcher, argv, settings[0], len(jobs)), *argv]
    job = partial(_do_job, jobs, os.getpid() if launcher == "joblib" else None)
    with _progress(list(waiting.values())):
        try:
            launch("train", argv, job, settings[0].out / ".hydra")
        except UserError:
            raise
        except Exception as error:  # a lost worker; the summary names the runs that it cost
            print(f"the launcher failed: {error}", file=sys.stderr)


def _launcher_defaults(
    launcher: str, argv: list[str], settings: TrainSettings, jobs: int
) -> list[str]:
    """Overrides that come before the user's own, and so give way to them."""
    if launcher == "joblib":
        return [f"hydra.launcher.n_jobs={min(_runs_at_once(settings), jobs)}"]
    if launcher != "ray":
        return []
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if "RAY_ADDRESS" in os.environ or any("ray.init.address=" in word for word in argv):
        return ["++hydra.launcher.ray.init.object_store_memory=null"]  # the cluster has its own
    return ["++hydra.launcher.ray.init.include_dashboard=false"]


def _for_worker(settings: TrainSettings, plan: "Plan") -> str:
    """Workers may start in another folder, and each has one core unless told otherwise."""
    datasets = [str(dataset.path) for dataset in plan.data.datasets]
    threads = 1 if settings.threads == "auto" else settings.threads
    return settings.model_copy(update={"dataset": datasets, "threads": threads}).model_dump_json()


def _runs_at_once(settings: TrainSettings) -> int:
    import torch

    from offline_dqn.training.hardware import choose_device

    count = max(1, usable_cores() // (1 if settings.threads == "auto" else settings.threads))
    if choose_device(settings).type == "cuda":
        return min(count, RUNS_PER_GPU * torch.cuda.device_count())
    return count


def _do_job(jobs: dict[int, Job], sweep_pid: int | None, number: int) -> None:
    if number in jobs:
        supervise(jobs[number], None if sweep_pid == os.getpid() else sweep_pid)


@contextmanager
def _progress(plans: list["Plan"]) -> Iterator[None]:
    """One bar for the whole sweep, read from the run folders, wherever the runs take place."""
    stop = threading.Event()

    def watch() -> None:
        statuses = [plan.folder.read_status() for plan in plans]
        total = sum(plan.settings.updates for plan in plans)
        done = sum(status["updates"] for status in statuses)
        with progress_bar("sweep", total, "updates", initial=done, smoothing=0) as bar:
            stopping = False
            while not stopping:
                stopping = stop.wait(1)
                statuses = [
                    status if status["state"] == "finished" else plan.folder.read_status()
                    for plan, status in zip(plans, statuses, strict=True)
                ]
                states = [status["state"] for status in statuses]
                counts = (
                    f"{states.count(state)} {state}" for state in ("finished", "running", "failed")
                )
                bar.set_postfix_str(f"of {len(plans)} runs {', '.join(counts)}", refresh=False)
                bar.update(sum(status["updates"] for status in statuses) - bar.n)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()


def _summarise(folders: list[RunFolder]) -> None:
    failed = [folder for folder in folders if not folder.finished]
    for folder in folders:
        if folder.finished:
            score = read_json(folder.result)["score"]
            print(f"{folder.path}: {'not evaluated' if score is None else f'score {score:.1f}'}")
    for folder in failed:
        print(
            f"{folder.path}: FAILED: {folder.read_status()['error'] or 'it never ran to its end'}"
        )
    if failed:
        raise UserError(
            f"{len(failed)} of {len(folders)} runs failed; repeat the command to retry them"
        )
