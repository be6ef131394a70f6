"""From run folders of any format to records. None is passed over: an unreadable one says so."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd

from offline_dqn.errors import UserError, blaming
from offline_dqn.runs.folder import CONDITIONS, RunFolder, final_updates, read_json
from offline_dqn.runs.identity import effective_settings, run_id
from offline_dqn.runs.tables import Row, read_rows
from offline_dqn.schema import flattened

Status = Literal["finished", "not evaluated", "unfinished", "failed", "duplicate", "unreadable"]
_MARKERS = {"run.json", "result.json"}
_PLAYED = ["score", "predicted_q", "earned_return"]
_EPISODE_COLUMNS = ["updates", "game", "episode", "emulator_seed", "steps", *_PLAYED, *CONDITIONS]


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
    identity: str = ""
    """Equal for runs with the same `dataset_hash`, `code` and `settings`, in any format."""
    plan: dict[str, Any] = field(default_factory=dict)
    """`run.json`: `run_id`, `dataset`, `dataset_hash`, `code` and, from format 2, `command`."""
    settings: dict[str, Any] = field(default_factory=dict)
    """By dotted key, those with an effect on the weights. Newer keys appear only off default."""
    all_settings: dict[str, Any] = field(default_factory=dict)
    """By dotted key, all that were recorded, with the `eval.*` last asked of `train`."""
    tasks: list[Task] = field(default_factory=list)
    result: dict[str, Any] = field(default_factory=dict)
    """`result.json`, with `machine`, `version` and, from format 2, `precision` and `versions`."""
    metrics: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Training's averages and `holdout_*`, by `updates` and, after the switch, `online_steps`."""
    conditions: dict[str, Any] = field(default_factory=dict)
    """How `episodes` were played: `epsilon`, and `target_return` if one was set."""
    episodes: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Each distinct episode under `conditions`, whether `train` or `evaluate` played it."""
    estimates: pd.DataFrame = field(default_factory=pd.DataFrame)
    """`fqe_*` by `updates`, from the `dataset` and length that were last asked for."""
    final_updates: int | None = None
    """The `updates` of the final policy, once there is one."""
    trials: dict[str, list[int]] = field(default_factory=dict)
    """For each search that tried this run, the numbers of those trials."""

    @property
    def switch_updates(self) -> int | None:
        """Where offline learning ends and online learning begins, if it does."""
        return self.settings["updates"] if self.settings.get("online.steps") else None

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each `updates` and `game` that was played: means, and how many `episodes`."""
        groups = self.episodes.groupby(["updates", "game"])
        return groups[_PLAYED].mean().assign(episodes=groups.size()).reset_index()

    def final_scores(self, game: str) -> list[float]:
        """Of the final policy's episodes; empty if it has played none."""
        final = (self.episodes.updates == self.final_updates) & (self.episodes.game == game)
        return self.episodes.score[final].tolist()


def read_runs(roots: Iterable[Path]) -> list[Record]:
    """Of folders with one identity, the most complete counts, and the others are duplicates."""
    folders: dict[Path, Path] = {}
    for root in roots:
        found = list(run_folders(root))
        if not found:
            cause = "holds no run folders" if root.is_dir() else "is not a folder"
            raise UserError(f"{root} {cause}; runs should be the out of a train command")
        for path in found:
            folders.setdefault(path.resolve(), path)
    records = [read_run(path) for path in folders.values()]
    counted: dict[str, Record] = {}
    for record in sorted(records, key=_completeness, reverse=True):
        if record.identity and (first := counted.setdefault(record.identity, record)) is not record:
            record.status, record.note = "duplicate", f"the same run as {first.folder.path}"
    return records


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
    record.identity = run_id(plan["dataset_hash"], plan["code"], record.settings)
    record.tasks = [
        Task(**{name: task[name] for name in Task._fields if name in task})
        for task in plan.get("tasks", [plan])
    ]
    record.trials = folder.read_trials()
    if folder.finished:
        record.result = read_json(folder.result)
        record.final_updates = final_updates(record.result)
    asked = record.result.get("eval", plan["settings"]["eval"])
    record.all_settings = flattened(plan["settings"] | {"eval": asked})
    metrics = _table(read_rows(folder.metrics), ["updates"])
    record.metrics = metrics.drop(columns=_PLAYED, errors="ignore")

    episodes = folder.read_episodes()
    record.conditions = _conditions(asked, episodes, record.final_updates)
    episodes = [row for row in episodes if _conditions_of(row) == record.conditions]
    record.episodes = _table(episodes, _EPISODE_COLUMNS)
    record.estimates = _table(_last_asked(read_rows(folder.estimates)), ["updates"])

    if not folder.finished:
        status = folder.read_status()
        record.status = "failed" if status["state"] == "failed" else "unfinished"
        record.note = status["error"] or f"{status['updates']:,} updates done"
    elif not any(record.final_scores(task.game) for task in record.tasks):
        if record.result["episode_scores"]:
            raise UserError(f"{folder.episodes} lacks the episodes of {folder.result.name}")
        causes = [task.cannot_score for task in record.tasks if task.cannot_score]
        record.status, record.note = "not evaluated", "; ".join(causes) or "eval.episodes=0"
    return record


def _conditions_of(row: Row) -> dict[str, Any]:
    return {name: row[name] for name in CONDITIONS if row.get(name) is not None}


def _conditions(asked: Row, episodes: list[Row], final: int | None) -> dict[str, Any]:
    """Those asked of `train`, unless the final policy has only played under others."""
    played = [_conditions_of(row) for row in episodes if row["updates"] == final]
    return played[-1] if played and _conditions_of(asked) not in played else _conditions_of(asked)


def _last_asked(estimates: list[Row]) -> list[Row]:
    """Estimates from other data, or of another length, cannot be ranked with these."""
    alike = ("dataset_hash", "fqe_updates")
    return [row for row in estimates if all(row[key] == estimates[-1][key] for key in alike)]


def _table(rows: list[Row], columns: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(
        rows, columns=list(dict.fromkeys([*columns, *(k for r in rows for k in r)]))
    )
    numbers = table.columns.intersection([*_PLAYED, *CONDITIONS])
    table = table.astype({"updates": int} | dict.fromkeys(numbers, float))
    return table.sort_values("updates", kind="stable", ignore_index=True)


def _completeness(record: Record) -> tuple[bool, int, int]:
    return bool(record.result), len(record.episodes), len(record.metrics)
