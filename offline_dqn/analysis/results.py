"""`load_results`: run folders as pandas tables."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from offline_dqn.analysis import comparison, labels, tuning
from offline_dqn.analysis.reading import Record, read_runs
from offline_dqn.envs.games import normalized_score
from offline_dqn.envs.protocol import Protocol
from offline_dqn.errors import UserError
from offline_dqn.files import user_path

_DATA_COLUMNS = ["game", "transitions", "behaviour_score", "online_score"]


@dataclass(frozen=True)
class Results:
    runs: pd.DataFrame
    """One row a run, finished or not. `reported` marks those behind the other tables."""
    settings: pd.DataFrame
    """Each run's settings, by dotted key. It shares its index with `runs`."""
    curves: pd.DataFrame
    """Each finished run's metrics at every log point. `run` is its index in `runs`."""
    problems: pd.DataFrame
    """Runs that failed, are unfinished or unreadable, or are missing beside their peers."""
    chosen: pd.DataFrame
    """With tuning seeds: each algorithm's chosen settings, and how many it had to choose from."""
    method: str | None
    baseline: str | None

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each dataset and configuration, over its seeds."""
        groups = self.runs[self.runs.reported].groupby(["dataset", "label"])
        table = groups.agg(
            algo=("algo", "first"),
            updates=("updates", "first"),
            seeds=("score", "size"),
            score=("score", "mean"),
            score_std=("score", "std"),
            score_min=("score", "min"),
            score_max=("score", "max"),
            normalized_score=("normalized_score", "mean"),
            normalized_std=("normalized_score", "std"),
            best_checkpoint_score=("best_checkpoint_score", "mean"),
            **{column: (column, "first") for column in _DATA_COLUMNS},
        )
        return table.reset_index()

    @cached_property
    def aggregates(self) -> pd.DataFrame:
        """IQM, median, mean and optimality gap of normalised scores, over datasets of one kind."""
        return comparison.aggregates(self.runs)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """The method against the baseline: on each dataset, and over datasets of one kind."""
        return comparison.comparisons(self.runs, self.settings, self.method, self.baseline)

    @cached_property
    def profiles(self) -> pd.DataFrame:
        return comparison.profiles(self.runs)

    @cached_property
    def sensitivity(self) -> pd.DataFrame:
        """The mean score at each value of each swept key, with the other settings held."""
        return tuning.sensitivity(self.runs, self.settings)

    @cached_property
    def expected_best(self) -> pd.DataFrame:
        return tuning.expected_best(self.runs)

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """Every evaluation episode. `run` is its index in `runs`."""
        scored = self.runs.folder[self.runs.score.notna()]
        return _stacked(
            {run: pd.read_csv(Path(path, "episodes.csv")) for run, path in scored.items()}
        )


def load_results(
    runs: str | Path | Sequence[str | Path],
    method: str | None = None,
    baseline: str | None = None,
    tuning_seeds: Sequence[int] = (),
) -> Results:
    """Read every run under these folders. Runs are pooled only if all but their seed is equal."""
    roots = [runs] if isinstance(runs, str | Path) else runs
    found = read_runs(map(user_path, roots))
    records = [record for record in found if record.plan]
    if not records:
        raise UserError(found[0].note)
    configurations = [labels.configuration(record) for record in records]
    table = pd.DataFrame(map(_row, records))
    wholes, parts = labels.whole_dataset_labels(records), list(map(labels.part, records))
    suffixes = [part.name and f" ({part.name})" for part in parts]
    table.insert(0, "dataset", pd.Series(wholes) + suffixes)
    table.insert(3, "label", labels.configuration_labels(configurations))
    scores = [
        "score",
        "normalized_score",
        "best_checkpoint_score",
        "behaviour_score",
        "online_score",
    ]
    table[scores] = table[scores].astype(float)
    table["configuration"] = table.label
    table["reported"] = table.score.notna()
    table["whole_dataset"] = wholes
    table["subset_fraction"] = [part.fraction for part in parts]
    table["subset_pick"] = [part.pick + part.seed for part in parts]
    settings = pd.DataFrame(configurations, dtype=object)
    table, chosen = tuning.choose(table, settings, tuning_seeds)
    for name in (method, baseline):
        comparison.check_name(name, table)
    curves = _stacked({run: r.metrics for run, r in enumerate(records) if r.metrics is not None})
    problems = _problems(table, [record for record in found if not record.plan], tuning_seeds)
    return Results(table, settings, curves, problems, chosen, method, baseline)


def _row(record: Record) -> dict[str, Any]:
    plan, score, metrics = record.plan, record.result.get("score"), record.metrics
    return {
        "game": plan["game"],
        "algo": record.settings["algo.name"],
        "seed": record.settings["seed"],
        "updates": record.settings["updates"],
        "score": score,
        "normalized_score": None if score is None else normalized_score(plan["game"], score),
        "best_checkpoint_score": None if metrics is None or score is None else metrics.score.max(),
        "status": record.status,
        "note": record.note,
        **plan["subset" if labels.part(record).name else "whole"],
        "online_score": plan.get("online_score"),
        "data_kind": plan.get("data_kind"),
        "group": _group(record),
        "updates_per_second": record.result.get("updates_per_second"),
        "weights_sha256": record.result.get("weights_sha256"),
        "dataset_hash": plan["dataset_hash"],
        "run_id": plan["run_id"],
        "folder": str(record.folder.path),
    }


def _group(record: Record) -> str:
    """Datasets are aggregated only if they are of one kind, part and protocol."""
    kind = f"{record.plan.get('data_kind')} data"
    if record.plan.get("data_kind") in ("imported", "mixture"):  # it could be replay or expert
        kind = f"{record.plan['dataset']} #{record.plan['dataset_hash'][:6]}"
    unusual = [
        f"{key}={json.dumps(value)}"
        for key, value in record.plan["protocol"].items()
        if key != "game" and value != Protocol.model_fields[key].default
    ]
    return ", ".join(filter(None, [kind, labels.part(record).name, *unusual]))


def _stacked(tables: dict[Any, pd.DataFrame]) -> pd.DataFrame:
    if not tables:
        return pd.DataFrame(columns=["run", "updates"])
    return pd.concat(tables, names=["run"]).reset_index(level=0).reset_index(drop=True)


def _problems(
    runs: pd.DataFrame, unreadable: list[Record], tuning_seeds: Sequence[int]
) -> pd.DataFrame:
    columns = ["status", "dataset", "label", "seed", "note"]
    rows = runs.loc[runs.status != "finished", columns].to_dict("records")
    rows += [{"status": record.status, "note": record.note} for record in unreadable]
    wanted = runs[runs.reported | runs.score.isna()]
    for dataset, on_dataset in wanted[~wanted.seed.isin(tuning_seeds)].groupby("dataset"):
        for label, seeds in on_dataset.groupby("label").seed:
            absent = {"status": "missing", "dataset": dataset, "label": label}
            note = "other rows of this dataset have this seed"
            rows += [
                absent | {"seed": n, "note": note}
                for n in sorted(set(on_dataset.seed) - set(seeds))
            ]
    return pd.DataFrame(rows, columns=columns).astype({"seed": "Int64"})
