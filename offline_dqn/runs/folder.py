"""The run folder: what one offline run leaves behind. Reading it needs no torch."""

import csv
import json
from pathlib import Path
from typing import Any

import yaml

from offline_dqn.errors import blaming
from offline_dqn.files import replacing, write_json

RUN_FORMAT = 1
LOCAL_KEYS = frozenset(
    {
        "out",
        "device",
        "threads",
        "fast_paths",
        "checkpoint_seconds",
        "log",
        "dataset",
        "game",
        "protocol",
        "rewards",
    }
)
"""Settings that say where and how a run is done, or that the dataset's content hash stands for."""


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.plan = path / "run.json"
        self.status = path / "status.json"
        self.metrics = path / "metrics.csv"
        self.episodes = path / "episodes.csv"
        self.checkpoint = path / "checkpoint.pt"
        self.policy = path / "policy.pt"
        self.result = path / "result.json"
        """Written last: a run is finished exactly when this exists."""
        self.lock = path / ".lock"

    @property
    def finished(self) -> bool:
        return self.result.exists()

    def describe(self, config: dict[str, Any], plan: dict[str, Any]) -> None:
        with replacing(self.config) as scratch:
            scratch.write_text(yaml.safe_dump(config, allow_unicode=True), encoding="utf-8")
        write_json(self.plan, {"format_version": RUN_FORMAT, **plan})

    def set_status(self, state: str, updates: int, error: str = "") -> None:
        write_json(self.status, {"state": state, "updates": updates, "error": error})

    def read_status(self) -> dict[str, Any]:
        if not self.status.exists():
            return {"state": "not started", "updates": 0, "error": ""}
        return read_json(self.status)


def read_json(path: Path) -> dict[str, Any]:
    with blaming(path):
        return dict(json.loads(path.read_bytes()))


def write_rows(path: Path, rows: list[dict[str, Any]]) -> None:
    columns = list(dict.fromkeys(key for row in rows for key in row))
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows(rows)
