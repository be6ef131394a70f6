"""From what Hydra composes to one job's plain settings, for commands and for callers in Python."""

import copy
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import hydra
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import InterpolationResolutionError

from offline_dqn.errors import UserError, unknown
from offline_dqn.files import shipped, user_path
from offline_dqn.runs.extension import settings_of
from offline_dqn.schema import flattened

CONF = shipped("conf")
GROUPS = ("algo", "recipe", "experiment")


def compose(command: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """`overrides` are as on the command line: a group's choice, or a value for a dotted key."""
    choices = {key: overrides[key] for key in GROUPS if isinstance(overrides.get(key), str)}
    config = copy.deepcopy(_composed(command, *(f"{k}={v}" for k, v in choices.items())))
    values = flattened({k: v for k, v in overrides.items() if k not in choices})
    known = dotted_keys(config)
    for key, value in values.items():
        if key in GROUPS and value is None:
            continue
        # An algorithm checks its own keys, and a key that is null by default may take a mapping.
        section = key.partition(".")[0]
        if section != "algo" and key not in known | set(config) and section not in known:
            raise unknown("key", key, known | set(GROUPS))
        OmegaConf.update(config, key, value, force_add=True)
    return _resolved(config, [*choices, *values])


def job_settings(config: DictConfig, of_hydra: Any) -> dict[str, Any]:
    """The settings of one job of a command line."""
    overrides = OverridesParser.create().parse_overrides([*of_hydra.overrides.task])
    given = list(flattened({each.key_or_group: each.value() for each in overrides}))
    if "algo" in config and "source" in config.algo and "algo.source" not in given:
        # A user's algorithm names its Python file relative to its own YAML file.
        folders = (Path(source.path, "algo") for source in of_hydra.runtime.config_sources)
        name = f"{of_hydra.runtime.choices['algo']}.yaml"
        folder = next(folder for folder in folders if (folder / name).is_file())
        config.algo.source = str((folder / config.algo.source).absolute())
    return _resolved(config, given)


def dotted_keys(config: DictConfig) -> set[str]:
    return set(flattened({key: value for key, value in _plain(config).items() if key != "hydra"}))


def keys_of(command: str, **choices: str) -> set[str]:
    return dotted_keys(_composed(command, *(f"{k}={v}" for k, v in choices.items())))


def unknown_choice(error: MissingConfigException) -> UserError:
    group, _, choice = (error.missing_cfg_file or "").rpartition("/")
    options = [option for option in error.options or [] if option != "own"]
    return unknown(group, choice, options) if options else UserError(str(error).splitlines()[0])


@cache
def _composed(command: str, *choices: str) -> DictConfig:
    """Not `hydra.compose`, whose global state a caller's own Hydra application may be using."""
    if hydra.version.getbase() is hydra.version._UNSPECIFIED_:
        hydra.version.setbase("1.3")
    search_path = create_config_search_path(f"file://{CONF}")
    search_path.prepend("offline_dqn", f"file://{CONF / 'python'}")
    try:
        config = ConfigLoaderImpl(search_path).load_configuration(command, [*choices], RunMode.RUN)
    except MissingConfigException as error:
        raise unknown_choice(error) from None
    return OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])


def _plain(config: DictConfig, resolve: bool = False) -> dict[str, Any]:
    return OmegaConf.to_container(config, resolve=resolve)  # type: ignore[return-value]


def _resolved(config: DictConfig, given: list[str]) -> dict[str, Any]:
    config = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    try:
        for key in sorted(OmegaConf.missing_keys(config)):
            raise UserError(f"{key} is required: add {key}=...")
        settings = _plain(config, resolve=True)
    except InterpolationResolutionError as error:
        key, cause = str(error.full_key), str(error).splitlines()[0].split("interpolation: ")[-1]
        raise UserError(f"{key} cannot be worked out ({cause}); add {key}=...") from None
    if "updates" in settings and settings.get("start_from"):
        settings = _as_in_run(user_path(settings["start_from"]), settings, given)
    return settings | ({"given": sorted(given)} if "algo" in settings else {})


def _as_in_run(run: Path, settings: dict[str, Any], given: list[str]) -> dict[str, Any]:
    """A run goes on with its own settings, but for those that were given."""
    theirs, ours = settings_of(run), flattened(settings)
    kept = {key: ours[key] for key in given if key in ours}
    # A file's word is never enough to run code.
    if theirs["algo"].pop("source", None) and not {"algo", "algo.source"} & set(given):
        raise UserError(f"{run} used your own algorithm; add the algo that it was given")
    if ":" in theirs["network"] and "network" not in kept:
        raise UserError(f"{run} used your own network; add network={theirs['network']}")
    if "algo" in given or "algo.source" in ours:
        kept |= {key: ours[key] for key in ("algo.name", "algo.source") if key in ours}
    merged = OmegaConf.create(settings | {"algo": {}})
    merged.merge_with(theirs)
    for key, value in kept.items():
        OmegaConf.update(merged, key, value)
    return _plain(merged)


def _lookup(key: Any, table: Mapping[Any, Any], otherwise: Any = None) -> Any:
    """For a value that depends on another setting."""
    if key not in table and otherwise is None:
        raise UserError(f"it has values only for {list(table)}, not for {key}")
    return table.get(key, otherwise)


OmegaConf.register_new_resolver("offline_dqn.lookup", _lookup)
OmegaConf.register_new_resolver(
    "offline_dqn.for_each", lambda names, each: each * (1 if isinstance(names, str) else len(names))
)
