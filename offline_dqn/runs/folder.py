"""The run folder: what one run leaves behind. Reading it needs no torch."""

import json
import shutil
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock

from offline_dqn.errors import UserError, blaming
from offline_dqn.files import replacing, write_json
from offline_dqn.runs.damage import advising
from offline_dqn.runs.tables import Row, latest_of_each, read_rows, write_rows

RUN_FORMAT = 2
CONDITIONS = ("epsilon", "target_return")
"""Episodes are averaged only if they agree in these."""
_EPISODE_KEY = ("updates", "game", *CONDITIONS, "emulator_seed")
ESTIMATE_KEY = ("updates", "dataset_hash", "fqe_updates")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.plan = path / "run.json"
        self.status = path / "status.json"
        self.metrics = path / "metrics.csv"
        self.episodes = path / "episodes.csv"
        self.estimates = path / "estimates.csv"
        self.selection = path / "selection.json"
        """Which episodes it was given, if they were chosen in Python."""
        self.trials = path / "trials.json"
        self.checkpoints = path / "checkpoints"
        self.checkpoint = path / "checkpoint.pt"
        """The whole learner, to resume from."""
        self.last_state = path / "last_state.pt"
        """The whole learner at the end of its offline updates, to extend from."""
        self.policy = path / "policy.pt"
        self.result = path / "result.json"
        """Written last: a run is finished exactly when this exists."""
        self.lock = path / ".lock"

    @property
    def finished(self) -> bool:
        return self.result.exists()

    @property
    def editing(self) -> FileLock:
        """Held for the moment that it takes to change a file which several processes add to."""
        return FileLock(self.path / ".editing.lock")

    @cached_property
    def record(self) -> dict[str, Any]:
        """The content of `run.json`, when first asked for."""
        record = read_json(self.plan)
        with blaming(self.plan):
            if record["format_version"] > RUN_FORMAT:
                raise UserError("it was written by a newer version; upgrade offline_dqn")
        return record

    def describe(self, config: dict[str, Any], plan: dict[str, Any]) -> None:
        self.write_config(config)
        write_json(self.plan, {"format_version": RUN_FORMAT, **plan})

    def write_config(self, config: dict[str, Any]) -> None:
        with replacing(self.config) as scratch:
            scratch.write_text(yaml.safe_dump(config, allow_unicode=True), encoding="utf-8")

    def read_config(self) -> dict[str, Any]:
        with blaming(self.config):
            return dict(yaml.safe_load(self.config.read_bytes()))

    def asked_evaluation(self) -> dict[str, Any]:
        """The `eval.*` keys that `train` last finished with, or else those that it began with."""
        result = read_json(self.result) if self.finished else {}
        return result.get("eval") or self.record["settings"]["eval"]

    def set_status(self, state: str, updates: int, error: str = "") -> None:
        write_json(self.status, {"state": state, "updates": updates, "error": error})

    def read_status(self) -> dict[str, Any]:
        if not self.status.exists():
            return {"state": "not started", "updates": 0, "error": ""}
        return read_json(self.status)

    def kept_at(self, updates: int) -> Path:
        return self.checkpoints / f"{updates}.pt"

    def kept_policies(self) -> dict[int, Path]:
        """The policy files, by rising number of updates. A finished run's last is `policy.pt`."""
        found = self.checkpoints.glob("*.pt")
        kept = {int(path.stem): path for path in found if path.stem.isdecimal()}
        if self.finished and self.policy.exists():
            kept[final_updates(read_json(self.result))] = self.policy
        return dict(sorted(kept.items()))

    def read_episodes(self) -> list[Row]:
        """Every episode ever played. Format 1 left out what all of a run's episodes shared."""
        shared = {
            "game": self.record["game"],
            "epsilon": self.record["settings"]["eval"]["epsilon"],
        }
        return [row | shared | row for row in read_rows(self.episodes)]

    def add_episodes(self, rows: list[Row]) -> None:
        with self.editing:
            write_rows(self.episodes, latest_of_each(self.read_episodes() + rows, _EPISODE_KEY))

    def add_estimate(self, row: Row) -> None:
        with self.editing:
            rows = [*read_rows(self.estimates), row]
            write_rows(self.estimates, latest_of_each(rows, ESTIMATE_KEY))

    def forget_after(self, updates: int) -> None:
        """What comes after a resume's start is done again, and on another machine may differ."""
        with self.editing:
            for path in (self.episodes, self.estimates):
                rows = read_rows(path)
                if any(row["updates"] > updates for row in rows):
                    write_rows(path, [row for row in rows if row["updates"] <= updates])
            for kept, path in self.kept_policies().items():
                if kept > updates:
                    path.unlink()

    def read_trials(self) -> dict[str, list[int]]:
        return read_json(self.trials) if self.trials.exists() else {}

    def note_trial(self, search_id: str, number: int) -> None:
        """Record that a search tried this run. It may try it again, as may other searches."""
        with self.editing:
            trials = self.read_trials()
            write_json(
                self.trials, trials | {search_id: sorted({*trials.get(search_id, []), number})}
            )


def find_run(path: Path) -> RunFolder:
    """The run at `path`, or the only one in it."""
    name = RunFolder(path).plan.name
    found = sorted(path.glob(name)) or sorted(path.glob(f"*/{name}"))
    if not found:
        raise UserError(f"{path} holds no run; name a folder that train made")
    if len(found) > 1:
        raise UserError(f"{path} holds {len(found)} runs; name one, such as {found[0].parent}")
    return RunFolder(found[0].parent)


def conditions_of(row: Row) -> dict[str, Any]:
    return {name: row[name] for name in CONDITIONS if row.get(name) is not None}


def score_line(result: dict[str, Any]) -> str:
    """How a run scored, or why it did not."""
    games = result.get("games", {"score": result})
    words = [f"{name} {it['score']:.1f}" for name, it in games.items() if it["score"] is not None]
    words += [f"not scored: {cause}" for cause in result.get("cannot_score", [])]
    return ", ".join(words) or "not evaluated"


def copy_whole(source: Path, path: Path) -> None:
    with replacing(path) as scratch:
        shutil.copyfile(source, scratch)


def final_updates(result: dict[str, Any]) -> int:
    """The updates behind a finished run's policy, those of an online phase included."""
    return result["updates"] + result.get("online_updates", 0)


def read_json(path: Path) -> dict[str, Any]:
    with advising("delete it and repeat the train command"), blaming(path):
        return dict(json.loads(path.read_bytes()))
