"""The `train` command: one run, or a sweep of them under one progress bar."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from offline_dqn.cli.app import run_hydra
from offline_dqn.cli.batch import Batch
from offline_dqn.cli.processes import in_processes
from offline_dqn.errors import UserError
from offline_dqn.files import json_sha256
from offline_dqn.progress import progress_bar
from offline_dqn.runs.folder import RunFolder, read_json, score_line
from offline_dqn.runs.settings import TrainSettings
from offline_dqn.system import usable_cores

if TYPE_CHECKING:
    from offline_dqn.training.plan import Plan
    from offline_dqn.training.together import Job


def train_command(argv: list[str]) -> list[RunFolder]:
    folders: dict[Path, RunFolder] = {}
    failures: dict[Path, str] = {}
    opened: dict[Any, Any] = {}
    trials: list[tuple[float, Path]] = []

    def do(batch: Batch) -> list[float | None]:
        plans = _plans(batch, opened)
        from offline_dqn.training.offline import train

        if batch.multirun:
            _sweep(plans, batch)
        else:
            train(plans[0])
        # Jobs that differ only in eval.* share a folder, whose result is that of the last.
        done = {plan.folder.path for plan in plans if not plan.pending}
        for plan in plans:
            folders[plan.folder.path] = plan.folder
            if plan.folder.path not in done:
                error = plan.folder.read_status()["error"]
                failures[plan.folder.path] = error or "it never ran to its end"
        scores = [None if plan.pending else _score(plan.folder) for plan in plans]
        if batch.first_trial is not None:
            for number, (plan, score) in enumerate(zip(plans, scores, strict=True)):
                plan.folder.note_trial(json_sha256(argv)[:12], batch.first_trial + number)
                trials.extend([] if score is None else [(score, plan.folder.path)])
        return scores

    try:
        run_hydra("train", argv, do)
    except ValueError:
        if trials or not failures:  # otherwise, a search found no best among its failures
            raise
    for path, folder in folders.items():
        if path not in failures:
            print(f"{path}: {score_line(read_json(folder.result))}")
    for path, cause in failures.items():
        print(f"{path}: FAILED: {cause}")
    if trials:
        print(f"highest-scoring trial: {max(trials)[1]}")
    if failures:
        raise UserError(
            f"{len(failures)} of {len(folders)} runs failed; repeat the command to retry them"
        )
    return list(folders.values())


def _plans(batch: Batch, opened: dict[Any, Any]) -> list["Plan"]:
    """Every job is checked before any starts."""
    every = [TrainSettings.check(config) for config in batch.configs]
    if batch.first_trial is not None and not all(settings.eval.episodes for settings in every):
        raise UserError("a search needs scores; raise eval.episodes above 0")
    from offline_dqn.training.plan import plan_run

    if batch.launch_elsewhere:  # a cluster's workers may have the GPU that this machine lacks
        every = [settings.model_copy(update={"device": "cpu"}) for settings in every]
    plans = [plan_run(settings, None, opened) for settings in every]
    for plan in plans:
        plan.create_folder()
    return plans


def _sweep(plans: list["Plan"], batch: Batch) -> None:
    from offline_dqn.training.together import Job

    waiting: dict[int, Plan] = {}
    seen = set()
    for index, plan in enumerate(plans):
        if plan.pending and (asked := (plan.folder.path, repr(plan.settings.eval))) not in seen:
            seen.add(asked)
            waiting[index] = plan
            if (status := plan.folder.read_status())["state"] == "failed":
                plan.folder.set_status("not started", status["updates"])
    if skipped := sum(not plan.pending for plan in plans):
        print(f"skipping {skipped} finished of {len(plans)} runs", flush=True)
    if not waiting:
        return
    jobs = {
        index: Job(TrainSettings.check(batch.configs[index]), plan.folder.path)
        for index, plan in waiting.items()
    }
    with _progress(list(waiting.values())):
        if batch.launch_elsewhere is None:
            _on_this_machine(list(jobs.values()), list(waiting.values()), batch.n_jobs)
            return
        work = {index: partial(_on_a_worker, job, Path.cwd()) for index, job in jobs.items()}
        try:
            batch.launch_elsewhere(work, plans[0].settings.out / ".hydra")
        except Exception as error:  # a lost worker; the summary names the runs that it cost
            print(f"the launcher failed: {error}", file=sys.stderr)


def _on_this_machine(jobs: list["Job"], plans: list["Plan"], n_jobs: int | None) -> None:
    import torch

    from offline_dqn.training.hardware import choose_device
    from offline_dqn.training.together import fill_card

    cores = usable_cores()
    on_gpu = [job for job in jobs if choose_device(job.settings).type == "cuda"]
    cards = torch.cuda.device_count() if on_gpu else 0
    if on_gpu:
        most = n_jobs and max(1, n_jobs // cards)
        fill = [partial(fill_card, card, on_gpu, most, cores // cards) for card in range(cards)]
        for card, cause in in_processes(fill, cards):
            print(f"GPU {card}: {cause}; its runs go on one at a time", file=sys.stderr)
    left = [
        job
        for job, plan in zip(jobs, plans, strict=True)
        if plan.pending and plan.folder.read_status()["state"] != "failed"
    ]
    threads = max(1 if job.settings.threads == "auto" else job.settings.threads for job in jobs)
    at_once = 1 if on_gpu else n_jobs or max(1, cores // threads)
    if left:
        spare = max(0, cores // min(at_once, len(left)) - threads)
        _each_alone(left, at_once, spare)


def _on_a_worker(job: "Job", folder: Path) -> None:
    with suppress(OSError):  # where it is absent, only absolute paths can have been meant
        os.chdir(folder)
    _each_alone([job], 1, None)


def _each_alone(jobs: list["Job"], at_once: int, spare_cores: int | None) -> None:
    for index, cause in in_processes([partial(job.do, spare_cores) for job in jobs], at_once):
        jobs[index].note_failure(cause)


def _score(folder: RunFolder) -> float | None:
    """What a search raises. Raw scores of different games cannot be averaged."""
    result = read_json(folder.result)
    return result["normalized_score" if "games" in result else "score"]


@contextmanager
def _progress(plans: list["Plan"]) -> Iterator[None]:
    """One bar for the whole sweep, read from the run folders, wherever the runs take place."""
    stop = threading.Event()

    def watch() -> None:
        statuses = [plan.folder.read_status() for plan in plans]
        total = sum(plan.total_updates for plan in plans)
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
