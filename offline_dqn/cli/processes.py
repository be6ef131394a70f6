"""Jobs in processes of their own, so that however one dies the others go on."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import wait
from typing import Any

from offline_dqn.system import collect_garbage_rarely

_SIGKILL = 9  # Windows has no name for it
_LEFT_TO_THE_PARENT = {"SIGINT", "SIGTERM", "SIGUSR2"}
"""Ctrl-C and Slurm signal every process of a job, and only the parent knows what is meant."""
_SLOW_IMPORTS = ["offline_dqn.training.together", "torch._dynamo", "numba.np.arraymath"]


def in_processes(jobs: Sequence[Callable[[], Any]], at_once: int) -> Iterator[tuple[int, str]]:
    """Do each job in a child that ends when we do. Yield the index and cause of each that dies."""
    context: Any = multiprocessing.get_context("spawn")
    if len(jobs) > at_once and sys.platform == "linux":  # elsewhere, forking is not safe
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_SLOW_IMPORTS)
    waiting = deque(enumerate(jobs))
    running: dict[Any, tuple[int, Any]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                index, job = waiting.popleft()
                child = context.Process(target=_as_child, args=[job])
                child.start()
                running[child.sentinel] = index, child
            for sentinel in wait(running):
                index, child = running.pop(sentinel)
                child.join()
                if child.exitcode:
                    yield index, _cause_of_death(child.exitcode)
    finally:
        for _, child in running.values():
            child.kill()


def _cause_of_death(code: int) -> str:
    if code == -_SIGKILL:
        return "killed by SIGKILL, most often for want of memory"
    return f"killed by signal {-code}" if code < 0 else f"exit status {code}"


def _as_child(work: Callable[[], Any]) -> None:
    for number in signal.Signals:
        if number.name in _LEFT_TO_THE_PARENT:
            signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    collect_garbage_rarely()
    work()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
