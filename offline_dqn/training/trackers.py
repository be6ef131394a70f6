"""Optional copies of a run's metrics in TensorBoard or Weights & Biases."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any
from uuid import uuid4

from offline_dqn.errors import UserError
from offline_dqn.files import write_json
from offline_dqn.progress import say
from offline_dqn.runs.folder import RunFolder, read_json
from offline_dqn.runs.settings import Logging

Track = Callable[[int, dict[str, float]], None]


def check_trackers(log: Logging) -> None:
    for package in ("tensorboard", "wandb"):
        if getattr(log, package) and find_spec(package) is None:
            raise UserError(f"log.{package} needs that package: pip install {package}")


@contextmanager
def trackers(log: Logging, folder: RunFolder, start: int) -> Iterator[Track]:
    """Yield a function that sends one row of metrics. `start` is the update being resumed from."""
    with ExitStack() as stack:
        board = run = None
        if log.tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            board = stack.enter_context(SummaryWriter(str(folder.path), purge_step=start + 1))
        if log.wandb:
            run = stack.enter_context(_wandb_run(log.wandb, folder, resuming=start > 0))
            # Scores arrive after later updates were logged, and W&B's own step cannot go back.
            run.define_metric("*", step_metric="updates")

        def track(updates: int, metrics: dict[str, float]) -> None:
            if board:
                for name, value in metrics.items():
                    board.add_scalar(name, value, updates)
            if run:
                run.log({"updates": updates, **metrics})

        yield track


def _wandb_run(project: str, folder: RunFolder, resuming: bool) -> Any:
    """W&B never takes the id of a deleted run again, so an id is drawn and not derived."""
    import wandb

    note = folder.path / "wandb.json"
    options = {"project": project, "name": folder.path.name, "dir": folder.path}
    options |= {"config": folder.record, "reinit": "create_new"}
    if resuming and note.exists():
        try:
            return wandb.init(id=read_json(note)["id"], resume="allow", **options)
        except wandb.errors.CommError as error:
            say(f"W&B cannot resume its run for {folder.path}, so a new one starts: {error}")
    run = wandb.init(id=uuid4().hex[:12], **options)
    write_json(note, {"id": run.id})
    return run
