"""Settings from `conf/` for callers in Python, merged in the order that Hydra merges them."""

from collections.abc import Iterator, Mapping
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import InterpolationResolutionError

from offline_dqn.errors import UserError, unknown
from offline_dqn.files import shipped
from offline_dqn.schema import flattened

CONF = shipped("conf")


def compose(command: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """`overrides` are as on the command line: a group's choice, or a value for a dotted key."""
    choices: dict[str, Any] = {}
    config = OmegaConf.create()
    chosen = _chosen_by(overrides.get("experiment")) | dict(overrides)
    config.merge_with(*_parts("", command, chosen, choices))
    config.pop("hydra", None)
    known = dotted_keys(config)
    for key, value in flattened({k: v for k, v in overrides.items() if k not in choices}).items():
        if key not in known and not key.startswith("algo."):  # an algorithm checks its own keys
            raise unknown("key", key, known | set(choices))
        OmegaConf.update(config, key, value)
    given = {"given": list(flattened(overrides))} if "algo" in config else {}
    return resolved(config) | given


def resolved(config: DictConfig) -> dict[str, Any]:
    try:
        for key in sorted(OmegaConf.missing_keys(config)):
            raise UserError(f"{key} is required: add {key}=...")
        return OmegaConf.to_container(config, resolve=True)  # type: ignore[return-value]
    except InterpolationResolutionError as error:
        key, cause = str(error.full_key), str(error).splitlines()[0].split("interpolation: ")[-1]
        raise UserError(f"{key} cannot be worked out ({cause}); add {key}=...") from None


def dotted_keys(config: DictConfig) -> set[str]:
    return set(flattened(OmegaConf.to_container(config)))  # type: ignore[arg-type]


def _parts(
    group: str, name: str, chosen: Mapping[str, Any], choices: dict[str, Any]
) -> Iterator[DictConfig]:
    """A file and those in its defaults list, in order. Each group's choice goes in `choices`."""
    content, defaults = _read(group, name)
    for entry in defaults:
        if entry == "_self_":
            yield content
        elif isinstance(entry, str):
            yield from _parts(group, entry, chosen, choices)
        else:
            [(key, default)] = entry.items()
            if key.startswith("override "):
                continue
            inner = key.removeprefix("optional ")
            choices[inner] = chosen.get(inner, default)
            choice = OmegaConf.create(choices)[inner]
            if (CONF / inner / f"{choice}.yaml").is_file():
                yield from _parts(inner, choice, chosen, choices)
            elif choice is not None and not key.startswith("optional "):
                raise unknown(inner, choice, (path.stem for path in (CONF / inner).glob("*.yaml")))


def _chosen_by(experiment: str | None) -> dict[str, Any]:
    """What an experiment, or one that it extends, chooses with `override /GROUP: CHOICE`."""
    if not (CONF / "experiment" / f"{experiment}.yaml").is_file():
        return {}
    chosen: dict[str, Any] = {}
    for entry in _read("experiment", str(experiment))[1]:
        if isinstance(entry, str):
            chosen |= _chosen_by(entry)
        else:
            chosen |= {key.removeprefix("override /"): choice for key, choice in entry.items()}
    return chosen


def _read(group: str, name: str) -> tuple[DictConfig, list[Any]]:
    text = (CONF / group / f"{name}.yaml").read_text(encoding="utf-8")
    content: Any = OmegaConf.to_container(OmegaConf.create(text))
    defaults = content.pop("defaults", ["_self_"])
    if group and not text.startswith("# @package _global_"):
        content = {group: content}
    return OmegaConf.create(content), defaults


def _lookup(key: Any, table: Mapping[Any, Any]) -> Any:
    """For a value that depends on another setting."""
    if key not in table:
        raise UserError(f"it has values only for {list(table)}, not for {key}")
    return table[key]


OmegaConf.register_new_resolver("offline_dqn.lookup", _lookup)
