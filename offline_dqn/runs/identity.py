"""What makes two runs the same: their data, code, seed and the settings that have an effect."""

from collections.abc import Iterable, Mapping
from typing import Any

from offline_dqn.files import json_sha256
from offline_dqn.schema import flattened

_DIGITS = 12
_HEAD_OF = {
    "quantiles": ("quantile",),
    "rem_members": ("rem",),
    "bins": ("c51", "hl_gauss"),
    "max_value": ("c51", "hl_gauss"),
}


def run_id(dataset_hash: str, code: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    return json_sha256({"dataset_hash": dataset_hash, "code": code, "settings": settings})[:_DIGITS]


def with_effect(settings: Mapping[str, Any], unused: Iterable[str]) -> dict[str, Any]:
    """Of dotted `settings`, those that shape the weights. `unused` are the algorithm's say."""
    idle = {"recipe", *unused}
    idle |= {key for key in settings if key.startswith("eval.") and key != "eval.holdout"}
    whole = settings["subset.fraction"] == 1
    if whole:
        idle.add("subset.pick")
    if (whole or settings["subset.pick"] != "spread") and not settings["eval.holdout"]:
        idle.add("subset.seed")
    return {key: value for key, value in sorted(settings.items()) if key not in idle}


def effective_settings(plan: Mapping[str, Any]) -> dict[str, Any]:
    """From a `run.json` of any format."""
    if "effective_settings" in plan:
        return dict(plan["effective_settings"])
    settings = flattened(plan["settings"])
    return with_effect(settings, _unused_in_format_1(settings, plan["code"]))


def _unused_in_format_1(settings: Mapping[str, Any], code: Mapping[str, Any]) -> set[str]:
    """Format 1 recorded every setting, whether its code read it or not."""
    unused = {key for key, heads in _HEAD_OF.items() if settings["head"] not in heads}
    if settings["network"] != "small":
        unused.add("centre_small")
    if not settings["prioritized.enabled"]:
        unused |= {"prioritized.exponent", "prioritized.importance_start"}
    if settings["target.tau"] is not None:
        unused.add("target.sync_updates")
    return unused
