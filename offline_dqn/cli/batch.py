"""Hydra plugins that show a command all of a sweep's jobs before any is launched.

The command can then refuse mistakes at once, and launch only the jobs that have work left.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from offline_dqn.cli.arguments import quote
from offline_dqn.cli.config import job_settings
from offline_dqn.errors import UserError

_PLUGINS = "hydra_plugins.offline_dqn"
"""Hydra takes plugins only under such a module name."""
THROUGH_BATCH_LAUNCHER = f"hydra.launcher._target_={_PLUGINS}.BatchLauncher"
Work = Mapping[int, Callable[[], Any]]
"""What to do for some of a batch's jobs, by their place in it."""


@dataclass(frozen=True)
class Batch:
    """One job, a whole grid, or one round of a search."""

    configs: list[dict[str, Any]]
    multirun: bool = False
    n_jobs: int | None = None
    """How many to do at once on this machine, if the user said."""
    launch_elsewhere: Callable[[Work, Path], None] | None = None
    """The launcher that the user chose, if any; it keeps its files in the folder given."""
    first_trial: int | None = None
    """Where a sweeper chooses jobs by earlier results, the number of the first of these."""


# Hydra runs its own plugins' modules again when it first looks for plugins, so an import won't do.
_BasicSweeper: Any = Plugins.instance().class_name_to_class[
    "hydra._internal.core_plugins.basic_sweeper.BasicSweeper"
]


class GridSweeper(_BasicSweeper):
    __module__ = _PLUGINS

    def validate_batch_is_legal(self, batch: Sequence[Sequence[str]]) -> None:
        """Composing is slow, and the launcher is about to do it."""


class BatchLauncher(Launcher):
    """Stands before whichever launcher was chosen, and hands the task a whole `Batch`."""

    __module__ = _PLUGINS

    def __init__(self, **_: Any) -> None:
        pass

    def setup(self, *, hydra_context: HydraContext, task_function: Any, config: DictConfig) -> None:
        self._context, self._task, self._config = hydra_context, task_function, config

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> list[JobReturn]:
        def launch_elsewhere(work: Work, folder: Path) -> None:
            jobs = list(work.values())
            chosen.hydra.sweep.dir = str(folder)
            chosen.hydra.overrides.hydra.append(f"hydra.sweep.dir={quote(str(folder))}")
            launcher = Plugins.instance().instantiate_launcher(
                self._context, lambda _: jobs[HydraConfig.get().job.num](), chosen
            )
            for outcome in launcher.launch([job_overrides[index] for index in work], 0):
                _ = outcome.return_value  # raises what the job raised

        loader, hydra = self._context.config_loader, self._config.hydra
        configs = []
        for number, overrides in enumerate(job_overrides, initial_job_idx):
            job = loader.load_sweep_config(self._config, list(overrides))
            job.hydra.job.num = job.hydra.job.id = number
            HydraConfig.instance().set_config(job)
            configs.append(job_settings(job, job.hydra))
        typed = [*hydra.overrides.hydra, *hydra.overrides.task]
        typed.remove(THROUGH_BATCH_LAUNCHER)
        chosen = loader.load_configuration(hydra.job.config_name, typed, RunMode.MULTIRUN)
        local = chosen.hydra.launcher._target_ == hydra.launcher._target_
        batch = Batch(
            configs,
            multirun=True,
            n_jobs=_jobs_at_once(hydra.launcher.n_jobs) if local else None,
            launch_elsewhere=None if local else launch_elsewhere,
            first_trial=initial_job_idx if "n_trials" in hydra.sweeper else None,
        )
        return [
            JobReturn(status=JobStatus.COMPLETED, _return_value=value)
            for value in self._task(batch) or []
        ]


def _jobs_at_once(n_jobs: Any) -> int | None:
    if n_jobs in ("auto", -1):
        return None
    if not isinstance(n_jobs, int) or n_jobs < 1:
        raise UserError(f"hydra.launcher.n_jobs={n_jobs} is not possible: it must be at least 1")
    return n_jobs


def register_plugins() -> None:
    for plugin in (GridSweeper, BatchLauncher):
        Plugins.instance().register(plugin)
    # Installed under that name, they would be imported by every other Hydra application too.
    no_others = ModuleSpec("hydra_plugins", None, is_package=True)
    sys.modules.setdefault(no_others.name, module_from_spec(no_others))
    sys.modules[_PLUGINS] = sys.modules[__name__]
