"""A sweep's jobs as its workers do them: one alone, or many in turn on one GPU."""

import gc
import os
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from filelock import Timeout

from offline_dqn.errors import UserError, one_line
from offline_dqn.fast.cuda_graphs import STREAMS, stream_for
from offline_dqn.runs.folder import RunFolder
from offline_dqn.runs.settings import TrainSettings
from offline_dqn.training.offline import Run, train
from offline_dqn.training.plan import Plan, plan_run

MOST_RUNS_ON_A_CARD = 16
"""Of those that learn. The rest of the streams are for runs that wait for their scores."""
_STEPS_TO_SETTLE = 8
"""By then a run has recorded its graphs, and holds all the memory that it will."""


@dataclass(frozen=True)
class Job:
    settings: TrainSettings
    folder: Path

    def plan(self, opened: dict[Any, Any] | None = None) -> Plan:
        one_core = {"threads": 1} if self.settings.threads == "auto" else {}
        plan = plan_run(self.settings.model_copy(update=one_core), None, opened)
        if plan.folder.path != self.folder:
            raise UserError("its data or code changed after the sweep began; repeat the command")
        return plan

    def do(self, spare_cores: int | None) -> None:
        with self.failing_alone():
            train(self.plan(), show_progress=False, spare_cores=spare_cores)

    def note_failure(self, cause: str) -> None:
        folder = RunFolder(self.folder)
        folder.set_status("failed", folder.read_status()["updates"], cause)

    @contextmanager
    def failing_alone(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if one_line(error) is None:
                traceback.print_exc()
            self.note_failure(one_line(error) or repr(error))
            if isinstance(error, torch.AcceleratorError):  # nothing more works in this process
                raise


class _OnOwnStream(Run):
    """Its kernels overlap with those of other runs, which they would not on the default stream."""

    @cached_property
    def _stream(self) -> torch.cuda.Stream | None:
        # Online learners draw theirs from the pool of normal priority.
        return stream_for(self, self._device, priority=-1) if self._device.type == "cuda" else None

    def step(self) -> bool:
        with torch.cuda.stream(self._stream):
            return super().step()


def fill_card(card: int, jobs: list[Job], most_runs: int | None, cores: int) -> None:
    """Each card's process is given all the jobs, and takes the next free one when it has room."""
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", str(STREAMS))  # or they share 8 queues
    torch.cuda.set_device(card)

    def free_bytes() -> int:
        unused = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        return torch.cuda.mem_get_info()[0] + unused

    # With several cards, a short sweep is spread over them all.
    share = -(-len(jobs) // torch.cuda.device_count())
    in_turn(jobs, free_bytes, min(most_runs or MOST_RUNS_ON_A_CARD, share), cores - 1)


def in_turn(jobs: list[Job], free_bytes: Callable[[], int], most_runs: int, cores: int) -> None:
    """Step runs in turn, starting another while twice the largest so far would fit."""
    waiting = deque(jobs)
    running: list[tuple[Job, Run]] = []
    opened: dict[Any, Any] = {}
    largest = 0
    try:
        while waiting or running:
            learning = sum(not run.has_learned for _, run in running)
            has_place = learning < most_runs and len(running) < max(most_runs, STREAMS)
            if waiting and (not running or (has_place and free_bytes() > largest)):
                before, job = free_bytes(), waiting.popleft()
                try:
                    run = _started(job, opened, max(0, cores))
                except torch.OutOfMemoryError as error:
                    if running:  # it gets another turn once some have finished
                        waiting.appendleft(job)
                        RunFolder(job.folder).set_status("not started", 0)
                        most_runs = max(1, learning)
                    else:
                        job.note_failure(str(one_line(error)))
                    continue
                running += [(job, run)] if run else []
                largest = max(largest, 2 * (before - free_bytes()))
            for job, run in running.copy():
                goes_on = False
                with job.failing_alone():
                    goes_on = run.step()
                if not goes_on:
                    running.remove((job, run))
                    run.close()
                    del run
                    gc.collect()
    finally:
        for _, run in running:
            run.close()


def _started(job: Job, opened: dict[Any, Any], spare_cores: int) -> Run | None:
    """None if it is over already, or another process has it."""
    if RunFolder(job.folder).read_status()["state"] == "failed":
        return None
    run, no_room = None, None
    with job.failing_alone():
        try:
            if (plan := job.plan(opened)).pending:
                run = _OnOwnStream(plan, wait=False, spare_cores=spare_cores)
                if all(run.step() for _ in range(_STEPS_TO_SETTLE)):
                    return run
        except Timeout:
            pass
        except torch.OutOfMemoryError as error:
            no_room = error
    if run:
        run.close()
    if no_room:
        raise no_room
    return None
