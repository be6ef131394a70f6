"""Running a command as a Hydra application, whose mistakes end it with one line."""

import os
import re
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from offline_dqn.cli.arguments import is_multirun, quote, quote_paths
from offline_dqn.cli.batch import THROUGH_BATCH_LAUNCHER, Batch, register_plugins
from offline_dqn.cli.config import CONF, GROUPS, job_settings, keys_of, unknown_choice
from offline_dqn.cli.processes import in_processes
from offline_dqn.errors import UserError, one_line, unknown
from offline_dqn.files import agent_path
from offline_dqn.schema import Checked
from offline_dqn.system import collect_garbage_rarely


@contextmanager
def as_command() -> Iterator[None]:
    collect_garbage_rarely()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with _errors_on_one_line():
            yield
    except KeyboardInterrupt:
        print("stopped; repeat the command to continue", file=sys.stderr)
        sys.exit(130)


def run_command[Settings: Checked](
    command: str,
    schema: type[Settings],
    job: Callable[[Settings], None],
    finished: Callable[[Settings], bool] = lambda _: False,
) -> None:
    """A `finished` job only has to say so, which needs no launcher."""

    def do(batch: Batch) -> None:
        every = [schema.check(config) for config in batch.configs]
        _refuse_shared_outputs(every)
        work = {}
        for index, settings in enumerate(every):
            if finished(settings) or not (batch.launch_elsewhere or batch.n_jobs):
                job(settings)
            else:
                work[index] = partial(_reporting, job, settings)
        if work and batch.launch_elsewhere:
            batch.launch_elsewhere(work, Path(".hydra").absolute())
        elif deaths := list(in_processes(list(work.values()), batch.n_jobs or 1)):
            raise UserError(f"{len(deaths)} of {len(every)} jobs failed, one with {deaths[0][1]}")

    with as_command():
        run_hydra(command, sys.argv[1:], do)


def run_hydra(command: str, argv: list[str], task: Callable[[Batch], Any]) -> None:
    """Call `task` with each batch of jobs. It may return a value for each, for a sweeper to use.

    Options such as `--help` print, and give no batch.
    """
    single: list[tuple[DictConfig, Any]] = []

    def main(given: DictConfig | Batch) -> Any:
        if isinstance(given, Batch):
            return task(given)
        # It is done once Hydra has returned, which would add a line of its own to any error.
        single.append((given, HydraConfig.instance().cfg))

    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that Hydra raises instead of printing and exiting
    register_plugins()
    original = sys.argv
    with tempfile.TemporaryDirectory() as folder:
        words = [f"hydra.sweep.dir={quote(folder)}", *_plugin_defaults(argv), *argv]
        sys.argv = [original[0], *quote_paths([*words, THROUGH_BATCH_LAUNCHER])]
        try:
            # argparse refuses the help that Hydra 1.3 gives one option, which is no string.
            with patch("argparse._ActionsContainer._check_help", create=True):
                hydra.main(str(CONF), command, version_base="1.3")(main)()
            for config, of_hydra in single:
                HydraConfig.instance().set_config(of_hydra)
                task(Batch([job_settings(config, of_hydra.hydra)]))
        except (HydraException, OmegaConfBaseException) as error:
            raise _explained(error, command, argv) from None
        finally:
            sys.argv = original


@contextmanager
def _errors_on_one_line() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if message := one_line(error):
            sys.exit(f"error: {message}")
        raise


def _reporting[Settings: Checked](job: Callable[[Settings], None], settings: Settings) -> None:
    with _errors_on_one_line():
        job(settings)


def _refuse_shared_outputs[Settings: Checked](jobs: list[Settings]) -> None:
    for key in ("out", "video", "plot"):
        real = [path.resolve() for job in jobs if (path := getattr(job, key, None))]
        if len({agent_path(path) for path in real}) < len(real):  # a and a.h5 share an agent
            varied = real[0].with_stem(f"{real[0].stem}-${{hydra:job.num}}")
            raise UserError(f"these jobs share one {key}; vary it, as in {key}='{varied}'")


def _plugin_defaults(argv: list[str]) -> list[str]:
    """Overrides that come before the user's own, and so give way to them."""
    words = []
    if "hydra/sweeper=optuna" in argv:
        # A score is to be raised; a trial may diverge; and a repeated search finds its runs again.
        words += ["hydra.sweeper.direction=maximize", "hydra.sweeper.max_failure_rate=1"]
        if not any(re.match("hydra/sweeper/sampler=(?!tpe|random)", word) for word in argv):
            words.append("hydra.sweeper.sampler.seed=0")
    if "hydra/launcher=ray" in argv:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        joining = "RAY_ADDRESS" in os.environ or any("ray.init.address=" in word for word in argv)
        setting = "object_store_memory=null" if joining else "include_dashboard=false"
        words.append(f"++hydra.launcher.ray.init.{setting}")
    return words


def _explained(error: Exception, command: str, argv: list[str]) -> UserError:
    message = str(error)
    if isinstance(error, MissingConfigException):
        for plugin, extra in (("optuna", "optuna"), ("ray", "ray"), ("submitit", "slurm")):
            if re.match(f"hydra/(launcher|sweeper)/{plugin}", error.missing_cfg_file or ""):
                return UserError(f"{plugin} is not installed; run pip install '.[{extra}]'")
        return unknown_choice(error)
    if isinstance(error, OverrideParseException):
        return UserError(f"cannot read {error.override!r}; write each setting as key=value")
    if "Ambiguous value" in message and not is_multirun(argv):
        return UserError(f"{message.splitlines()[0]}: to sweep over several values, add -m")
    if match := re.match(r"Could not override '([^']+)'", message):
        key, keys = match[1], keys_of(command)
        if key.startswith("hydra."):
            return UserError(f"{key} is not a setting of the chosen launcher or sweeper")
        if key.startswith("algo.") and "algo.name" in keys:
            for path in CONF.glob("algo/*.yaml"):
                keys = keys | keys_of(command, algo=path.stem)
            if key in keys:
                return UserError(f"{key} is not a setting of every chosen algo; run those apart")
        return unknown("key", key, keys | set(GROUPS if "algo.name" in keys else ()))
    return UserError(message.strip().splitlines()[0])
