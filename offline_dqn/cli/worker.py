"""One run of a sweep, in a process of its own, so that however it dies the others go on."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import NamedTuple

from offline_dqn.errors import UserError
from offline_dqn.runs import RunFolder


class Job(NamedTuple):
    settings_json: str
    folder: Path
    number: int


def supervise(job: Job, sweep_pid: int | None) -> None:
    """Do the run, and note in its folder if it dies. It ends when `sweep_pid`, our parent, does."""
    folder = RunFolder(job.folder)
    command = [
        sys.executable,
        "-m",
        __name__,
        json.dumps([job.settings_json, str(job.folder), job.number]),
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as child:
        while child.returncode is None:
            if sweep_pid is not None and os.getppid() != sweep_pid:
                os._exit(1)
            try:
                child.wait(timeout=0.5)
            except subprocess.TimeoutExpired:
                continue
    status = folder.read_status()
    if child.returncode and not folder.finished and status["state"] != "failed":
        folder.set_status("failed", status["updates"], _cause_of_death(child.returncode))


def _cause_of_death(code: int) -> str:
    if code == -signal.SIGKILL:
        return "killed by SIGKILL, most often for want of memory"
    return f"killed by {signal.Signals(-code).name}" if code < 0 else f"exit status {code}"


def _exit_with_supervisor() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns only once the other end is closed
    os._exit(1)


def _work(settings_json: str, folder: str, number: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches us through the supervisor
    threading.Thread(target=_exit_with_supervisor, daemon=True).start()
    import torch

    from offline_dqn.settings import TrainSettings
    from offline_dqn.training.offline import train
    from offline_dqn.training.plan import plan_run

    try:
        settings = TrainSettings.model_validate_json(settings_json)
        if settings.device != "cpu" and torch.cuda.is_available():
            torch.cuda.set_device(number % torch.cuda.device_count())
        plan = plan_run(settings)
        if plan.folder.path != Path(folder):
            raise UserError("its data or code changed after the sweep began; repeat the command")
        train(plan, show_progress=False)
    except UserError as error:
        run = RunFolder(Path(folder))
        run.set_status("failed", run.read_status()["updates"], str(error))
        sys.exit(1)


if __name__ == "__main__":
    _work(*json.loads(sys.argv[1]))
