"""From run folders of any format to records. None is passed over: an unreadable one says so."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from offline_dqn.errors import UserError, blaming
from offline_dqn.runs.folder import CONDITIONS, RunFolder, conditions_of, final_updates, read_json
from offline_dqn.runs.identity import effective_settings, inputs_of
from offline_dqn.runs.tables import Row, latest_of_each, read_rows, without_played
from offline_dqn.schema import flattened

Status = Literal["finished", "not evaluated", "unfinished", "failed", "unreadable"]
_MARKERS = {"run.json", "result.json"}


class Task(NamedTuple):
    """One game or environment of a run, and the run's data for it."""

    game: str
    dataset: str
    dataset_hash: str
    protocol: dict[str, Any]
    whole: dict[str, Any]
    """`transitions` and `behaviour_score`; `subset` has them for the part that the run used."""
    subset: dict[str, Any]
    data_kind: str | None = None
    online_score: float | None = None
    cannot_score: str | None = None
    caveats: tuple[str, ...] = ()
    """What a reader should know of the data, such as that its rewards are clipped."""


@dataclass
class Record:
    """An unreadable folder has only its first three fields."""

    folder: RunFolder
    status: Status
    note: str = ""
    plan: dict[str, Any] = field(default_factory=dict)
    """`run.json`: `run_id`, `dataset`, `dataset_hash`, `code`, and more."""
    settings: dict[str, Any] = field(default_factory=dict)
    """By dotted key, those with an effect on the weights. Newer keys appear only off default."""
    all_settings: dict[str, Any] = field(default_factory=dict)
    """By dotted key, all that were recorded, with the `eval.*` last asked of `train`."""
    inputs: dict[str, Any] = field(default_factory=dict)
    """By dotted key, the settings that name its data and the user's code, where they are known."""
    tasks: list[Task] = field(default_factory=list)
    result: dict[str, Any] = field(default_factory=dict)
    """`result.json`, with `machine`, `version` and, from format 2, `precision` and `versions`."""
    metrics: list[Row] = field(default_factory=list)
    """Training's averages and `holdout_*`, by `updates` and, after the switch, `online_steps`."""
    conditions: dict[str, Any] = field(default_factory=dict)
    """How `episodes` were played: `epsilon`, and `target_return` if one was set."""
    episodes: list[Row] = field(default_factory=list)
    """Each distinct episode under `conditions`, whether `train` or `evaluate` played it."""
    estimates: list[Row] = field(default_factory=list)
    """`fqe_*` by `updates`, from the `dataset` and length that were last asked for."""
    final_updates: int | None = None
    """The `updates` of the final policy, once there is one."""
    trials: dict[str, list[int]] = field(default_factory=dict)
    """For each search that tried this run, the numbers of those trials."""
    rescored: list["Record"] = field(default_factory=list)
    """The same run under each other set of conditions that its final policy has played in."""

    def final_scores(self, game: str) -> list[float]:
        """Of the final policy's episodes; empty if it has played none."""
        final = (self.final_updates, game)
        return [row["score"] for row in self.episodes if (row["updates"], row["game"]) == final]


def run_folders(root: Path) -> Iterator[Path]:
    """Links are followed, each target once. A link to nothing may have been a run."""
    seen = set()
    for folder, subfolders, files in os.walk(root, followlinks=True):
        subfolders.sort()
        if (real := Path(folder).resolve()) in seen:
            subfolders.clear()
        elif _MARKERS.intersection(files):
            subfolders.clear()
            yield Path(folder)
        else:
            links = (Path(folder, name) for name in files)
            yield from (link for link in links if link.is_symlink() and not link.exists())
        seen.add(real)


def read_run(path: Path) -> Record:
    folder = RunFolder(path)
    if not path.exists():
        return Record(folder, "unreadable", f"{path} leads to nothing")
    try:
        with blaming(path):
            return _read(folder)
    except UserError as error:
        return Record(folder, "unreadable", str(error))


def _read(folder: RunFolder) -> Record:
    plan = folder.record
    record = Record(folder, "finished", plan=plan, settings=effective_settings(plan))
    record.tasks = [
        Task(**{name: task[name] for name in Task._fields if name in task})
        for task in plan.get("tasks", [plan])
    ]
    record.trials = folder.read_trials()
    if folder.finished:
        record.result = read_json(folder.result)
        record.final_updates = final_updates(record.result)
    record.inputs = plan.get("inputs", {})
    if not record.inputs and folder.config.exists():
        record.inputs = inputs_of(folder.read_config())
    asked = folder.asked_evaluation()
    record.all_settings = flattened(plan["settings"] | {"eval": asked})
    record.metrics = list(map(without_played, read_rows(folder.metrics)))

    # Format 1 scored every run, even where a later `train` has found that score to be wrong.
    void = plan["format_version"] == 1 and record.result.get("cannot_score")
    episodes = [] if void else folder.read_episodes()
    record.conditions, *others = _conditions(asked, episodes, record.final_updates)
    record.episodes = _episodes_under(record.conditions, episodes)
    scored = {row["game"] for row in record.episodes}
    record.tasks = [t._replace(cannot_score=None) if t.game in scored else t for t in record.tasks]
    record.estimates = _last_asked(read_rows(folder.estimates))

    if not folder.finished:
        status = folder.read_status()
        record.status = "failed" if status["state"] == "failed" else "unfinished"
        record.note = status["error"] or f"{status['updates']:,} updates done"
    elif record.result["score"] is None and not any(record.final_scores(game) for game in scored):
        causes = record.result.get("cannot_score", [])
        record.status, record.note = "not evaluated", "; ".join(causes) or "eval.episodes=0"
    record.rescored = [
        replace(
            record,
            conditions=conditions,
            episodes=_episodes_under(conditions, episodes),
            result=record.result | {"score": None},
            metrics=[],
            estimates=[],
        )
        for conditions in others
    ]
    return record


def _conditions(asked: Row, episodes: list[Row], final: int | None) -> list[dict[str, Any]]:
    """Those that the final policy played under: what `train` asked for first, then the latest."""
    finals = latest_of_each((row for row in episodes if row["updates"] == final), CONDITIONS)
    played = [conditions_of(row) for row in reversed(finals)] or [conditions_of(asked)]
    return sorted(played, key=lambda conditions: conditions != conditions_of(asked))


def _episodes_under(conditions: dict[str, Any], episodes: list[Row]) -> list[Row]:
    return [row for row in episodes if conditions_of(row) == conditions]


def _last_asked(estimates: list[Row]) -> list[Row]:
    """Estimates from other data, or of another length, cannot be ranked with these."""
    alike = ("dataset_hash", "fqe_updates")
    return [
        row for row in estimates if all(row.get(key) == estimates[-1].get(key) for key in alike)
    ]
