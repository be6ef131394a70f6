"""Going on from an earlier run, as `start_from` asks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from offline_dqn.data.selection import Selection
from offline_dqn.errors import UserError
from offline_dqn.files import user_path
from offline_dqn.runs.folder import RunFolder, find_run, read_json
from offline_dqn.runs.identity import Origin, comparable_settings
from offline_dqn.runs.settings import TrainSettings
from offline_dqn.storage.cards import find_card

EXTENDED = "extended_from"
"""In the identity of a run that did not end where a straight run of its length would."""
_OF_ONE_COMMAND = ("out", "device", "threads", "start_from")


def settings_of(run: str | Path) -> dict[str, Any]:
    """A run's own settings, for the keys that the user gives to go on top of."""
    folder = find_run(user_path(run))
    config = folder.read_config()
    config["dataset"] = [_as_seen_from(folder, name) for name in config["dataset"]]
    return {key: value for key, value in config.items() if key not in _OF_ONE_COMMAND}


def earlier_run(settings: TrainSettings) -> RunFolder | None:
    """The run of `start_from`. Its settings take the place of a recipe's or an experiment's."""
    if settings.start_from is None:
        return None
    run = find_run(settings.start_from)
    theirs = run.read_config()
    overruled = {
        "experiment": "start_from" in settings.given,
        "recipe": settings.recipe != theirs["recipe"],
        "algo": settings.algo.get("name") != theirs["algo"]["name"],
    }
    for key in filter(overruled.get, sorted(settings.given)):
        raise UserError(f"{run.path} goes on with its own settings; leave {key} out")
    return run


def _as_seen_from(folder: RunFolder, dataset: str) -> str:
    """Format 1 kept paths as they were typed, most often in a folder above the run."""
    if find_card(dataset) or user_path(dataset).exists():
        return dataset
    places = (parent / dataset for parent in folder.path.parents)
    return str(next((place for place in places if place.exists()), dataset))


def given_episodes(folder: RunFolder, whole: Selection) -> Selection:
    """The part of these datasets that the run was given, before its `subset` and holdout."""
    chosen = read_json(folder.selection) if folder.selection.exists() else {}
    parts = [chosen.get(dataset.content_hash, episodes) for dataset, episodes in whole.parts()]
    return Selection(whole.datasets, parts)


def training_data(folder: RunFolder, whole: Selection) -> Selection:
    """The part of these datasets that the run learned from."""
    settings = folder.record["settings"]
    subset, holdout = settings["subset"], settings["eval"]["holdout"]
    data = given_episodes(folder, whole).subset(**subset)
    return data.split(holdout, subset["seed"])[0] if holdout else data


def check_continues(earlier: RunFolder, origin: Origin, settings: Mapping[str, Any]) -> None:
    """Only the length may change, and the online phase that follows."""
    if not origin.has_data_of(earlier.record):
        raise UserError(
            f"{earlier.path} learned from other data; name its {earlier.record['dataset']} as "
            "dataset, or leave start_from out for a new run"
        )
    if not origin.has_code_of(earlier.record):
        raise UserError(
            f"{earlier.path} was trained by another algorithm or network, or other code for it; "
            "go back to that, or leave start_from out for a new run"
        )
    theirs = comparable_settings(earlier.record, settings)
    for key in sorted((settings.keys() | theirs.keys()) - {"updates", EXTENDED}):
        if not key.startswith("online.") and settings.get(key) != theirs.get(key):
            value = f"{key}={theirs[key]}" if key in theirs else f"another {key}"
            raise UserError(
                f"{earlier.path} has {value}, and a run goes on with its own settings; "
                f"leave {key} out, or leave start_from out for a new run"
            )
    if settings["updates"] < theirs["updates"]:
        raise UserError(
            f"{earlier.path} has updates={theirs['updates']} already; updates counts them all, "
            "so raise it"
        )


def lineage(earlier: RunFolder, settings: Mapping[str, Any]) -> dict[str, str]:
    """What sets a run that goes on from `earlier` apart from a straight one, if anything."""
    theirs = comparable_settings(earlier.record, settings)
    steps = [theirs[EXTENDED]] if EXTENDED in theirs else []
    if dict(settings) != {key: value for key, value in theirs.items() if key != EXTENDED}:
        scheduled = settings["updates"] > theirs["updates"] and follows_schedule(settings)
        if (scheduled or steps) and not earlier.finished:
            raise UserError(
                f"{earlier.path} has not finished; finish it first, with start_from and no updates"
            )
        if earlier.finished and not earlier.last_state.exists():
            steps.append(f"weights of {theirs['updates']}")
        elif scheduled:
            steps.append(str(theirs["updates"]))
    return {EXTENDED: ", ".join(steps)} if steps else {}


def needed_start(run: RunFolder) -> RunFolder | None:
    """What an extension goes on from, if it stopped before it had a checkpoint of its own."""
    has_state = run.finished or run.checkpoint.exists() or run.last_state.exists()
    if has_state or EXTENDED not in run.record.get("effective_settings", {}):
        return None
    return find_run(Path(run.record["start_from"]))


def follows_schedule(settings: Mapping[str, Any]) -> bool:
    """Whether an update depends on the run's length."""
    spanning = ("optimizer.final_lr_fraction", "prioritized.importance_start")
    return any(settings.get(key, 1) != 1 for key in spanning)


def describe_extension(earlier: RunFolder, settings: Mapping[str, Any]) -> str:
    before, total = earlier.record["settings"]["updates"], settings["updates"]
    words = [f"going on from {earlier.path}"]
    if earlier.finished and not earlier.last_state.exists():
        words.append("it kept only its weights, so the optimiser and target network start afresh")
    if total > before and (final := settings["optimizer.final_lr_fraction"]) != 1:
        rate = settings["optimizer.lr"]
        words.append(
            f"the learning rate had decayed to {rate * final:.3g}; it rises again to "
            f"{rate * (1 + (final - 1) * before / total):.3g}, where a run of {total:,} updates "
            f"is at update {before:,}, and decays from there"
        )
    if total > before and settings.get("prioritized.importance_start", 1) != 1:
        words.append("the importance exponent falls back to where the longer schedule has it")
    if earlier.record["settings"].get("online", {}).get("steps"):
        words.append("it goes on from its last offline update, and its online phase is left behind")
    if EXTENDED in settings:
        words.append("reports keep this run apart from straight ones")
    return "; ".join(words)
