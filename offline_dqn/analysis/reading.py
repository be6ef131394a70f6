"""From run folders to records. No folder is passed over: one that cannot be read says so."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from offline_dqn.errors import UserError, blaming
from offline_dqn.runs.folder import RUN_FORMAT, RunFolder, read_json
from offline_dqn.schema import flattened

_MARKERS = {"run.json", "result.json"}
_PLAN_KEYS = ("run_id", "dataset", "dataset_hash", "game", "protocol", "whole", "subset", "code")


@dataclass
class Record:
    folder: RunFolder
    status: str
    note: str = ""
    plan: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    """By dotted key."""
    result: dict[str, Any] = field(default_factory=dict)
    metrics: pd.DataFrame | None = None


def read_runs(roots: Iterable[Path]) -> list[Record]:
    """A run found in several places counts once."""
    records: dict[str, Record] = {}
    for root in roots:
        folders = list(_run_folders(root))
        if not folders:
            cause = "holds no run folders" if root.is_dir() else "is not a folder"
            raise UserError(f"{root} {cause}; runs should be the out of a train command")
        for record in map(_read, folders):
            key = record.plan.get("run_id", str(record.folder.path))
            if key not in records or records[key].status != "finished":
                records[key] = record
    return list(records.values())


def _run_folders(root: Path) -> Iterator[RunFolder]:
    for folder, subfolders, files in os.walk(root):
        subfolders.sort()
        if _MARKERS.intersection(files):
            subfolders.clear()
            yield RunFolder(Path(folder))


def _read(folder: RunFolder) -> Record:
    try:
        with blaming(folder.path):
            plan = read_json(folder.plan)
            if plan["format_version"] > RUN_FORMAT:
                raise UserError("it was written by a newer version; upgrade offline_dqn")
            record = Record(folder, "finished", settings=flattened(plan["settings"]))
            record.plan = plan | {key: plan[key] for key in _PLAN_KEYS}
            if not folder.finished:
                status = folder.read_status()
                record.status = "failed" if status["state"] == "failed" else "unfinished"
                record.note = status["error"] or f"{status['updates']:,} updates done"
                return record
            record.result = read_json(folder.result)
            record.metrics = pd.read_csv(folder.metrics, dtype=float)
            if record.result["score"] is None:
                record.status, record.note = "not evaluated", "eval.episodes=0"
            return record
    except UserError as error:
        return Record(folder, "unreadable", str(error))
