"""What makes two runs the same: their data, code, seed and the settings that have an effect."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from offline_dqn.errors import UserError
from offline_dqn.files import json_sha256
from offline_dqn.runs.folder import RunFolder
from offline_dqn.schema import flattened

_DIGITS = 12
FORMAT_1_KEYS = frozenset(
    """network centre_small dueling head loss quantiles rem_members bins max_value seed double dr3
    n_step gamma batch_size shift_pixels updates optimizer.name optimizer.lr optimizer.eps
    optimizer.final_lr_fraction target.sync_updates target.tau prioritized.enabled
    prioritized.exponent prioritized.importance_start subset.fraction subset.pick subset.seed
    eval.holdout algo.name algo.alpha algo.threshold algo.logit_penalty algo.expectile
    algo.inverse_temperature algo.max_weight""".split()  # noqa: SIM905
)
"""These count at any value. A later key counts only off its default, which means "as before"."""
_HEAD_OF = {
    "loss": ("scalar", "rem"),
    "quantiles": ("quantile",),
    "rem_members": ("rem",),
    "bins": ("c51", "hl_gauss"),
    "max_value": ("c51", "hl_gauss"),
}


@dataclass(frozen=True)
class Origin:
    """A run's data and code, with the other hashes by which format 1 knew them."""

    dataset_hash: str
    code: Mapping[str, Any]
    format_1_dataset_hash: str
    format_1_code: Mapping[str, Any]
    rewards_clipped: bool

    def has_data_of(self, plan: Mapping[str, Any]) -> bool:
        if plan["format_version"] > 1:
            return plan["dataset_hash"] == self.dataset_hash
        # That hash left out how rewards were read, but only raw ones give a behaviour score.
        read_alike = not self.rewards_clipped or plan["whole"]["behaviour_score"] is None
        return read_alike and plan["dataset_hash"] == self.format_1_dataset_hash

    def has_code_of(self, plan: Mapping[str, Any]) -> bool:
        return plan["code"] == (self.code if plan["format_version"] > 1 else self.format_1_code)

    def is_run(self, plan: Mapping[str, Any], settings: Mapping[str, Any]) -> bool:
        same_origin = self.has_data_of(plan) and self.has_code_of(plan)
        return same_origin and comparable_settings(plan, settings) == settings


def run_id(dataset_hash: str, code: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    return json_sha256({"dataset_hash": dataset_hash, "code": code, "settings": settings})[:_DIGITS]


def inputs_of(config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that an identity has as hashes instead."""
    named = ("dataset", "game", "env", "protocol", "rewards", "algo.source")
    return {
        key: value
        for key, value in flattened(config).items()
        if (key in named or key.startswith("protocol.") or (key == "network" and ":" in value))
        and value is not None
    }


def folder_of(origin: Origin, settings: Mapping[str, Any], out: Path) -> Path | None:
    """A run's folder, whatever its data was called then. Of several, a finished one."""
    identity, found = run_id(origin.dataset_hash, origin.code, settings), []
    for path in sorted(out.glob(f"*-seed{settings['seed']}-*")):
        with suppress(UserError, KeyError):  # another run's damage is no concern of this one
            if path.name.endswith(identity) or origin.is_run(_stored_plan(path), settings):
                found.append(path)
    return max(found, key=lambda path: RunFolder(path).finished, default=None)


@cache
def _stored_plan(path: Path) -> dict[str, Any]:
    """A sweep asks once a job. The folder's name ends in a hash of what matters here."""
    return RunFolder(path).record


def with_effect(settings: Mapping[str, Any], unused: Iterable[str]) -> dict[str, Any]:
    """Of dotted `settings`, those that shape the weights. `unused` are the algorithm's say."""
    idle = {"recipe", *unused}
    idle |= {key for key in settings if key.startswith("eval.") and key != "eval.holdout"}
    if not settings.get("online.steps"):
        idle |= {key for key in settings if key.startswith("online.")}
    elif settings["prioritized.enabled"] and settings["online.dataset_share"]:
        idle.add("online.dataset_share")  # the priorities decide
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


def comparable_settings(plan: Mapping[str, Any], ours: Mapping[str, Any]) -> dict[str, Any]:
    """A stored run's settings, to hold against `ours`, which know better what has an effect."""
    if "effective_settings" in plan:
        return effective_settings(plan)
    return {key: value for key, value in flattened(plan["settings"]).items() if key in ours}


def _unused_in_format_1(settings: Mapping[str, Any], code: Mapping[str, Any]) -> set[str]:
    """Format 1 recorded every setting, whether its code read it or not."""
    unused = set()
    if all(isinstance(version, int) for version in code.values()):  # none of it is the user's
        unused |= {key for key, heads in _HEAD_OF.items() if settings["head"] not in heads}
        if settings["network"] != "small":
            unused.add("centre_small")
        if "BC" in code:
            unused |= {"dueling", "loss", "gamma", "n_step", "target.tau", "target.sync_updates"}
    if not settings["prioritized.enabled"]:
        unused |= {"prioritized.exponent", "prioritized.importance_start"}
    if settings["target.tau"] is not None:
        unused.add("target.sync_updates")
    return unused
