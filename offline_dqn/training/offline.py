"""A run as an object that steps: it learns, keeps policies, and has them scored."""

import shutil
from collections.abc import Generator
from contextlib import ExitStack, closing
from importlib.metadata import version
from platform import python_version
from typing import Any, Self

from filelock import FileLock, Timeout

from offline_dqn.errors import one_line
from offline_dqn.files import write_json
from offline_dqn.progress import every, progress_bar, say
from offline_dqn.runs.folder import copy_whole, final_updates, read_json
from offline_dqn.runs.tables import read_rows, without_played, write_rows
from offline_dqn.system import usable_cores
from offline_dqn.training import hardware
from offline_dqn.training.phases import Phases
from offline_dqn.training.plan import Plan
from offline_dqn.training.scoring import Scoring
from offline_dqn.training.trackers import trackers

_STATUS_SECONDS = 2.0
_PACKAGES = ("offline_dqn", "torch", "numpy", "ale-py", "gymnasium")


def train(plan: Plan, show_progress: bool = True, spare_cores: int | None = None) -> dict[str, Any]:
    """Do what is left of the run, and return its `result.json`.

    Evaluation plays on `spare_cores`, by default those that training leaves.
    """
    if spare_cores is None:
        on_cpu = hardware.choose_device(plan.settings).type == "cpu"
        spare_cores = usable_cores() - (hardware.thread_count(plan.settings) if on_cpu else 1)
    with Run(plan, spare_cores=spare_cores, show_progress=show_progress) as run:
        while run.step():
            pass
    return read_json(plan.folder.result)


class Run:
    """Runs share no state, so several may be stepped in turn in one process.

    While another process has this run, it waits, or without `wait` raises `filelock.Timeout`.
    """

    def __init__(
        self, plan: Plan, wait: bool = True, spare_cores: int = 0, show_progress: bool = False
    ) -> None:
        self.plan, self._folder = plan, plan.folder
        self._spare_cores, self._show_progress = spare_cores, show_progress
        self._device = hardware.choose_device(plan.settings)
        self._resources = ExitStack()
        self.has_learned = False
        plan.create_folder()
        if holding := plan.pending is not None:
            self._hold(wait)
        self._work = self._do(holding)

    def step(self) -> bool:
        """Do a moment's work, and say whether any is left."""
        settings = self.plan.settings
        try:
            with hardware.configured(self._device, hardware.thread_count(settings)):
                next(self._work)
        except StopIteration:
            self.close()
            return False
        except BaseException as error:
            with self._resources:  # a stop is no failure, and failed rescoring loses nothing
                if isinstance(error, Exception) and not self._folder.finished:
                    done = self._folder.read_status()["updates"]
                    self._folder.set_status("failed", done, one_line(error) or repr(error))
                raise
        return True

    def close(self) -> None:
        """Let go of the run. A later one resumes it from its last checkpoint."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        self._work.close()
        self._resources.__exit__(*failure)

    def _hold(self, wait: bool) -> None:
        lock = FileLock(self._folder.lock, thread_local=False)
        try:
            self._resources.enter_context(lock.acquire(blocking=False))
        except Timeout:
            if not wait:
                raise
            say(f"waiting for the process that is working on {self._folder.path}")
            self._resources.enter_context(lock.acquire())

    def _do(self, holding: bool) -> Generator[None, None, None]:
        plan, folder, settings = self.plan, self._folder, self.plan.settings
        if not (holding and plan.pending):  # another process may have done it meanwhile
            say(f"skipping {folder.path}: it is finished")
            return
        for line in plan.notices():
            say(line)
        phases = None
        if folder.finished:
            facts = read_json(folder.result)
            start = final_updates(facts)
        else:
            folder.set_status("running", folder.read_status()["updates"])
            phases = self._resources.enter_context(closing(Phases(plan, self._device)))
            start = phases.learner.updates
        label = f"{settings.algo['name']} seed {settings.seed}"
        done = phases.done if phases else plan.total_updates
        bar = self._resources.enter_context(
            progress_bar(
                label, plan.total_updates, "updates", initial=done, disable=not self._show_progress
            )
        )
        track = self._resources.enter_context(trackers(settings.log, folder, start))

        def announce(text: str) -> None:
            bar.set_postfix_str(text, refresh=False)
            bar.update(0)  # which redraws no more often than a log file can bear

        scoring = Scoring(plan, self._device, self._spare_cores, track, announce)
        self._resources.push(
            lambda kind, *_: scoring.abandon(leaving=kind in (KeyboardInterrupt, SystemExit))
        )
        if phases:
            status_due = every(_STATUS_SECONDS)
            for moment in phases.learn():
                bar.update(phases.done - bar.n)
                if moment.metrics:
                    track(moment.updates, moment.metrics)
                if status_due() or moment.kept:
                    folder.set_status("running", phases.done)
                if moment.kept:
                    scoring.ask(moment.updates, moment.last_of_phase)
                scoring.collect()
                yield
            facts = self._facts(phases)
        self.has_learned = True
        yield from scoring.finish()
        self._conclude(facts, scoring)

    def _facts(self, phases: Phases) -> dict[str, Any]:
        """The part of `result.json` that no later evaluation changes."""
        settings, record = self.plan.settings, self.plan.record
        online_updates = phases.learner.updates - settings.updates
        return {
            "run_id": self._folder.record["run_id"],
            **{key: record[key] for key in ("dataset", "dataset_hash", "game")},
            "algo": settings.algo["name"],
            "seed": settings.seed,
            "updates": settings.updates,
            **({"online_updates": online_updates} if settings.online.steps else {}),
            "weights_sha256": phases.policy.weights_sha256,
            "updates_per_second": phases.updates_per_second,
            "precision": phases.learner.precision,
            "machine": hardware.describe_machine(self._device),
            "version": version("offline_dqn"),
            "versions": {"python": python_version()} | {name: version(name) for name in _PACKAGES},
        }

    def _conclude(self, facts: dict[str, Any], scoring: Scoring) -> None:
        folder, final = self._folder, final_updates(facts)
        rows = {row["updates"]: without_played(row) for row in read_rows(folder.metrics)}
        for updates, means in scoring.curve().items():
            rows[updates] = rows.get(updates, {"updates": updates}) | means
        write_rows(folder.metrics, [rows[updates] for updates in sorted(rows)])
        if not folder.finished:
            copy_whole(folder.kept_at(final), folder.policy)
        self.plan.write_config()
        folder.set_status("finished", self.plan.total_updates)
        newly_trained = not folder.finished
        write_json(folder.result, facts | scoring.result(final))
        folder.checkpoint.unlink(missing_ok=True)
        folder.kept_at(final).unlink(missing_ok=True)
        if newly_trained and not self.plan.settings.keep_checkpoints:
            folder.last_state.unlink(missing_ok=True)
            shutil.rmtree(folder.checkpoints)
