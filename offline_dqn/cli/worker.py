"""A sweep's runs take place in child processes, so that however one dies the others go on."""

import gc
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

from offline_dqn.errors import UserError
from offline_dqn.runs.folder import RunFolder
from offline_dqn.system import collect_garbage_rarely


class Job(NamedTuple):
    settings_json: str
    folder: Path
    number: int
    shares_process: bool
    """Whether it may take over a child from an earlier run, which saves seconds of imports."""


_idle: list[subprocess.Popen[bytes]] = []


def supervise(job: Job, sweep_pid: int | None) -> None:
    """Do the run, and note in its folder if it dies. It ends when `sweep_pid`, our parent, does."""
    folder = RunFolder(job.folder)
    child = _idle.pop() if _idle and job.shares_process else None
    if child is None or child.poll() is not None:
        # The folder is there for whoever reads a list of processes.
        command = [sys.executable, "-m", __name__, str(job.number), str(job.folder.parent)]
        child = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0)
    assert child.stdin is not None
    try:
        order = [job.settings_json, str(job.folder), job.shares_process]
        with suppress(BrokenPipeError):  # a child that is dead already is reported below
            child.stdin.write(json.dumps(order).encode() + b"\n")
        while child.returncode is None and not (job.shares_process and folder.finished):
            if sweep_pid is not None and os.getppid() != sweep_pid:
                os._exit(1)
            with suppress(subprocess.TimeoutExpired):
                child.wait(timeout=0.1)
    finally:
        if child.returncode is None and job.shares_process and folder.finished:
            _idle.append(child)
        else:
            child.stdin.close()
    status = folder.read_status()
    if child.returncode and not folder.finished and status["state"] != "failed":
        folder.set_status("failed", status["updates"], _cause_of_death(child.returncode))


def _cause_of_death(code: int) -> str:
    if code == -signal.SIGKILL:
        return "killed by SIGKILL, most often for want of memory"
    return f"killed by {signal.Signals(-code).name}" if code < 0 else f"exit status {code}"


def _take_orders(orders: SimpleQueue[bytes]) -> None:
    # Unbuffered, since Python cannot exit while a thread holds the lock of a buffer.
    for line in open(sys.stdin.fileno(), "rb", buffering=0, closefd=False):  # noqa: SIM115
        orders.put(line)
    os._exit(1)  # the supervisor is gone


def _serve(number: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches us through the supervisor
    collect_garbage_rarely()
    orders: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_take_orders, args=[orders], daemon=True).start()
    goes_on = True
    while goes_on:
        settings_json, folder, goes_on = json.loads(orders.get())
        _work(settings_json, RunFolder(Path(folder)), number)


def _work(settings_json: str, folder: RunFolder, number: int) -> None:
    import torch

    from offline_dqn.runs.settings import TrainSettings
    from offline_dqn.training.offline import train
    from offline_dqn.training.plan import plan_run

    try:
        settings = TrainSettings.model_validate_json(settings_json)
        if settings.device != "cpu" and torch.cuda.is_available():
            torch.cuda.set_device(number % torch.cuda.device_count())
        plan = plan_run(settings)
        if plan.folder.path != folder.path:
            raise UserError("its data or code changed after the sweep began; repeat the command")
        train(plan, show_progress=False)
    except UserError as error:
        folder.set_status("failed", folder.read_status()["updates"], str(error))
        sys.exit(1)
    gc.collect()
    torch.cuda.empty_cache()


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
