"""Settings from `conf/` for callers in Python, merged in the order that Hydra merges them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from offline_dqn.errors import UserError, unknown
from offline_dqn.files import shipped

CONF = shipped("conf")


def compose(command: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """`overrides` are as on the command line: a group's choice, or a value for a dotted key."""
    primary = _read(CONF / f"{command}.yaml")
    choices: dict[str, Any] = {}
    config = OmegaConf.create()
    for entry in OmegaConf.to_container(primary.pop("defaults")):  # type: ignore[union-attr]
        if isinstance(entry, str):
            config.merge_with(primary if entry == "_self_" else _read(CONF / f"{entry}.yaml"))
            continue
        [(key, default)] = entry.items()  # type: ignore[union-attr]
        group = key.removeprefix("optional ")
        if "hydra" in group:
            continue
        choices[group] = overrides.get(group, default)
        choice = OmegaConf.create(choices)[group]
        if (CONF / group / f"{choice}.yaml").is_file():
            config.merge_with(_read(CONF / group / f"{choice}.yaml", group))
        elif choice is not None and group == key:
            raise unknown(group, choice, (path.stem for path in (CONF / group).glob("*.yaml")))
    config.pop("hydra", None)
    known = dotted_keys(config)
    for key, value in flattened({k: v for k, v in overrides.items() if k not in choices}).items():
        if key not in known and not key.startswith("algo."):  # an algorithm checks its own keys
            raise unknown("key", key, known | set(choices))
        OmegaConf.update(config, key, value)
    return resolved(config)


def resolved(config: DictConfig) -> dict[str, Any]:
    for key in sorted(OmegaConf.missing_keys(config)):
        raise UserError(f"{key} is required: add {key}=...")
    return OmegaConf.to_container(config, resolve=True)  # type: ignore[return-value]


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in values.items():
        nested = isinstance(value, Mapping)
        flat.update(flattened(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value})
    return flat


def dotted_keys(config: DictConfig) -> set[str]:
    return set(flattened(OmegaConf.to_container(config)))  # type: ignore[arg-type]


def _read(path: Path, group: str = "") -> DictConfig:
    text = path.read_text(encoding="utf-8")
    content = OmegaConf.create(text)
    assert isinstance(content, DictConfig)
    if not group or text.startswith("# @package _global_"):
        return content
    return OmegaConf.create({group: content})
