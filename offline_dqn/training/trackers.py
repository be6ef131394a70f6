"""Optional copies of a run's metrics in TensorBoard or Weights & Biases."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from offline_dqn.errors import UserError
from offline_dqn.runs.settings import Logging

Track = Callable[[int, dict[str, float]], None]


def check_trackers(log: Logging) -> None:
    for package in ("tensorboard", "wandb"):
        if getattr(log, package) and find_spec(package) is None:
            raise UserError(f"log.{package} needs that package: pip install {package}")


@contextmanager
def trackers(log: Logging, folder: Path, record: dict[str, Any], start: int) -> Iterator[Track]:
    """Yield a function that sends one row of metrics. `start` is the update being resumed from."""
    with ExitStack() as stack:
        board = run = None
        if log.tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            board = stack.enter_context(SummaryWriter(str(folder), purge_step=start + 1))
        if log.wandb:
            import wandb

            names = {"project": log.wandb, "name": folder.name, "id": record["run_id"]}
            run = stack.enter_context(
                wandb.init(dir=folder, config=record, resume="allow", **names)
            )

        def track(updates: int, metrics: dict[str, float]) -> None:
            if board:
                for name, value in metrics.items():
                    board.add_scalar(name, value, updates)
            if run:
                run.log(metrics, step=updates)

        yield track
