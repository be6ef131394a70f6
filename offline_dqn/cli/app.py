"""Running a command as a Hydra application.

Hydra goes over the command line twice: first only to list the jobs, so that every mistake shows
before any work starts, and then, for a multirun, to launch them.
"""

import os
import re
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.plugins.sweeper import Sweeper
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from offline_dqn.cli.arguments import is_multirun, quote, quote_paths
from offline_dqn.cli.config import CONF, dotted_keys, resolved
from offline_dqn.errors import UserError, unknown
from offline_dqn.schema import Checked
from offline_dqn.system import collect_garbage_rarely

Settings = TypeVar("Settings", bound=Checked)


class Jobs(NamedTuple):
    configs: list[dict[str, Any]]
    multirun: bool
    launcher: str


@contextmanager
def as_command() -> Iterator[None]:
    """Set this process up as one of our commands, whose mistakes end it with one line."""
    collect_garbage_rarely()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except (UserError, OSError) as error:
        sys.exit(f"error: {' '.join(str(error).splitlines())}")
    except KeyboardInterrupt:
        print("stopped; repeat the command to continue", file=sys.stderr)
        sys.exit(130)


def run_command(command: str, schema: type[Settings], job: Callable[[Settings], None]) -> None:
    with as_command():
        argv = sys.argv[1:]
        jobs = list_jobs(command, argv)
        settings = [schema.check(config) for config in jobs.configs]
        if not jobs.multirun:
            for only in settings:
                job(only)
            return
        outs = [config["out"] for config in jobs.configs if config.get("out")]
        if len(set(outs)) < len(outs):
            raise UserError(
                "these jobs share one out; vary it, as in out='data/${game}-${seed}.h5'"
            )
        with tempfile.TemporaryDirectory() as folder:
            launch(command, argv, lambda number: job(settings[number]), Path(folder))


def list_jobs(command: str, argv: list[str]) -> Jobs:
    """The resolved config of each job. Options such as `--help` print and give none."""
    configs, modes, mistakes = [], [], []

    def note(config: DictConfig) -> None:
        try:
            configs.append(_with_absolute_source(resolved(config)))
        except (UserError, OmegaConfBaseException) as error:  # Hydra would add a line of its own
            mistakes.append(str(error).splitlines()[0])
        modes.append(HydraConfig.get().mode)

    chosen = [word.partition("=")[2] for word in argv if word.startswith("hydra/launcher=")]
    argv = [word for word in argv if not re.match(r"[+~]*hydra[./]launcher", word)]
    with tempfile.TemporaryDirectory() as folder:
        local = ["hydra/launcher=basic", f"hydra.sweep.dir={quote(folder)}"]
        _run_hydra(command, [*argv, *local], note)
    if mistakes:
        raise UserError(mistakes[0])
    return Jobs(configs, hydra.types.RunMode.MULTIRUN in modes, chosen[-1] if chosen else "joblib")


def launch(command: str, argv: list[str], job: Callable[[int], None], folder: Path) -> None:
    """Call `job` with each job's number, through Hydra's launcher, whose files go to `folder`."""

    def numbered(config: DictConfig) -> None:
        job(int(HydraConfig.get().job.num))

    _run_hydra(command, [*argv, f"hydra.sweep.dir={quote(str(folder))}"], numbered)


def _run_hydra(command: str, argv: list[str], task: Callable[[DictConfig], None]) -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that Hydra raises instead of printing and exiting
    original, sys.argv = sys.argv, [sys.argv[0], *quote_paths(argv)]
    try:
        # Listing the jobs composes each of them; Hydra's own check would do so twice more.
        with patch.object(Sweeper, "validate_batch_is_legal"):
            hydra.main(str(CONF), command, version_base="1.3")(task)()
    except (HydraException, OmegaConfBaseException) as error:
        raise _explained(error, command, argv) from None
    finally:
        sys.argv = original


def _explained(error: Exception, command: str, argv: list[str]) -> UserError:
    message = str(error)
    if isinstance(error, MissingConfigException) and error.missing_cfg_file and error.options:
        group, _, choice = error.missing_cfg_file.rpartition("/")
        return unknown(group, choice, error.options)
    if isinstance(error, OverrideParseException):
        return UserError(f"cannot read {error.override!r}; write each setting as key=value")
    if "Ambiguous value" in message and not is_multirun(argv):
        return UserError(f"{message.splitlines()[0]}: to sweep over several values, add -m")
    if match := re.match(r"Could not override '([^']+)'", message):
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            keys = dotted_keys(hydra.compose(command))
            groups = hydra.compose(command, return_hydra_config=True).hydra.runtime.choices
        if match[1] in keys and match[1].startswith("algo."):
            return UserError(f"{match[1]} is not a setting of every chosen algo; run those apart")
        return unknown("key", match[1], keys | {group for group in groups if "hydra" not in group})
    return UserError(message.strip().splitlines()[0])


def _with_absolute_source(config: dict[str, Any]) -> dict[str, Any]:
    """A user's algorithm names its Python file relative to its own YAML file."""
    if isinstance(config.get("algo"), dict) and "source" in config["algo"]:
        runtime = HydraConfig.get().runtime
        folders = [Path(source.path, "algo") for source in runtime.config_sources]
        holding = (f for f in folders if (f / f"{runtime.choices['algo']}.yaml").is_file())
        config["algo"]["source"] = str((next(holding) / config["algo"]["source"]).absolute())
    return config
