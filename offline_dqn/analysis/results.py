"""`load_results`: run folders as pandas tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from offline_dqn.analysis import comparison, main_table, picking, run_table, tuning
from offline_dqn.analysis.labels import ALGORITHMS, counted, listed
from offline_dqn.analysis.outside import outside_entries
from offline_dqn.analysis.packs import read_all
from offline_dqn.analysis.run_table import ESTIMATES, Entry
from offline_dqn.errors import UserError, unknown
from offline_dqn.files import user_path

Paths = str | Path | Sequence[str | Path]
_DATA_COLUMNS = ["game", "transitions", "behaviour_score", "online_score"]
_METHOD = "cql"
_BASELINES = (("dqn", "qrdqn"), ("bc",))


@dataclass(frozen=True)
class Results:
    runs: pd.DataFrame
    """A row for each game of each run, and each outside score. `reported` marks those counted."""
    curves: pd.DataFrame
    """Each run's metrics at every log point. `run` is its index in `runs`."""
    episodes: pd.DataFrame
    """Every evaluation episode. `run` is its index in `runs`."""
    problems: pd.DataFrame
    """Runs that failed, are unfinished or unreadable, or are missing beside their peers."""
    chosen: pd.DataFrame
    """With `tuning_seeds` or `choose_by`: each algorithm's chosen settings, and out of how many."""
    budgets: pd.DataFrame
    """The settings and search trials that each algorithm had, before any filter."""
    notes: list[str]
    """What was left out, and why."""
    datasets: list[str]
    labels: list[str]
    """The order of the tables' rows and columns."""
    method: str | None
    baseline: str | Sequence[str] | None
    tuning_seeds: Sequence[int]
    choose_by: str | None
    algorithm_names: Mapping[str, str]
    """Those that the user gave."""
    entries: list[Entry] = field(repr=False)
    """What each row of `runs` came from."""

    def name_of(self, algo: str) -> str:
        return self.algorithm_names.get(algo) or ALGORITHMS.get(algo, algo)

    @cached_property
    def settings(self) -> pd.DataFrame:
        """Each run's settings, by dotted key. It shares its index with `runs`."""
        return pd.DataFrame(
            [entry.settings for entry in self.entries], self.runs.index, dtype=object
        )

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each dataset and configuration, over its seeds."""
        groups = self.runs[self.runs.reported].groupby(["dataset", "label"])
        table = groups.agg(
            algo=("algo", "first"),
            updates=("updates", "first"),
            seeds=("seed", "count"),
            score=("score", "mean"),
            score_std=("score", "std"),
            score_min=("score", "min"),
            score_max=("score", "max"),
            normalized_score=("normalized_score", "mean"),
            normalized_std=("normalized_score", "std"),
            best_checkpoint_score=("best_checkpoint_score", "mean"),
            **{column: (column, "first") for column in _DATA_COLUMNS},
            fewest_episodes=("episodes", "min"),
            most_episodes=("episodes", "max"),
            **{name: (name, "mean") for name in ESTIMATES},
            source=("source", "first"),
        )
        table["score_std"] = table.score_std.fillna(groups.published_std.first())
        table["chosen_checkpoint_score"] = groups.chosen_checkpoint_score.mean(skipna=False)
        order = [(name, label) for name in self.datasets for label in self.labels]
        return table.loc[[key for key in order if key in groups.indices]].reset_index()

    @cached_property
    def main_table(self) -> main_table.MainTable:
        return main_table.build(self.runs, self.summary, self.labels, self.scopes)

    @property
    def table(self) -> pd.DataFrame:
        """Mean scores: a row for each dataset and aggregate, and a column for each label."""
        return self.main_table.numbers()

    @cached_property
    def scopes(self) -> list[comparison.Scope]:
        return comparison.scopes(self.runs, self.datasets, self.labels)

    @cached_property
    def aggregates(self) -> pd.DataFrame:
        """IQM, median, mean and optimality gap of normalised scores, over datasets of one kind."""
        return comparison.aggregates(self.scopes)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """The method against each baseline: on each dataset, and over datasets of one kind."""
        return comparison.comparisons(self.runs, self.entries, self.datasets, *self.contenders)

    @cached_property
    def profiles(self) -> pd.DataFrame:
        return comparison.profiles(self.runs, self.scopes)

    @cached_property
    def sensitivity(self) -> pd.DataFrame:
        """The mean score at each value of each swept key, with the other settings held."""
        return tuning.sensitivity(self.runs, self.entries)

    @cached_property
    def expected_best(self) -> pd.DataFrame:
        return tuning.expected_best(self.runs)

    @cached_property
    def choices(self) -> pd.DataFrame:
        """What each estimate would choose without the emulator, and the scores that gives."""
        return tuning.choices(self.runs, self.entries, self.curves)

    @cached_property
    def contenders(self) -> tuple[list[str], list[list[str]]]:
        """The method's labels, and those of each baseline. An outside label is one on its own."""
        runs = self.runs[self.runs.reported]
        is_own = runs.source == ""

        def named(name: str, key: str) -> pd.Series:
            found = picking.matching(name, self.entries, key)
            return pd.Series(runs.index.isin(found), runs.index)

        def labels(rows: pd.Series) -> list[str]:
            return sorted(set(runs.label[rows]), key=self.labels.index)

        usual = [is_own & runs.algo.isin(algos) for algos in _BASELINES] + [~is_own]
        baselines = [named(name, "baseline") for name in _each(self.baseline or None)] or usual
        others, is_cql = ~pd.concat(baselines, axis=1).any(axis=1), runs.algo == _METHOD
        candidates = [is_cql & others, is_cql, others, runs.algo == "bc", is_own]
        if self.method:
            candidates = [named(self.method, "method")]
        # The first that has runs is the method; an outside score only if none of our runs will do.
        candidates = [rows & is_own for rows in candidates] + candidates
        methods = next(filter(None, map(labels, candidates)), [])
        families = [labels(rows & is_own) for rows in baselines]
        families += [[label] for rows in baselines for label in labels(rows & ~is_own)]
        return methods, list(filter(None, families))


def load_results(
    runs: Paths | None,
    method: str | None = None,
    baseline: str | Sequence[str] | None = None,
    tuning_seeds: Sequence[int] = (),
    *,
    scores: Paths | None = None,
    algos: str | Sequence[str] | None = None,
    datasets: str | Sequence[str] | None = None,
    where: Mapping[str, Any] | None = None,
    names: Mapping[str, str] | Sequence[str] | None = None,
    choose_by: str | None = None,
) -> Results:
    """Read every run under these folders. The other arguments are the keys of `report`."""
    if choose_by not in (None, *ESTIMATES):
        raise unknown("choose_by", choose_by, ESTIMATES)
    names = _names(names or {}, _each(algos))
    found, unreadable = run_table.entries_of(read_all(map(user_path, _each(runs))))
    outside, notes = outside_entries([user_path(path) for path in _each(scores)], found)
    if not found + outside:
        raise UserError(unreadable[0] if unreadable else "there are no runs or scores to report")
    picking.label_entries(found, {})
    entries = picking.picked(found + outside, _each(algos), _each(datasets), where or {})
    if left_out := len(found) + len(outside) - len(entries):
        notes.append(
            f"The filters leave out {left_out:,} of the {len(found) + len(outside):,} rows."
        )
    new_names = picking.algorithm_names(names, entries)
    picking.label_entries(entries, new_names)

    episodes = run_table.episodes_of(entries)
    curves = run_table.curves_of(entries, episodes)
    table = run_table.with_checkpoints(run_table.as_table(entries), curves)
    if choose_by:
        table["chosen_checkpoint_score"] = tuning.chosen_checkpoints(curves, choose_by).score
    table, chosen, unchosen = tuning.choose(table, entries, tuning_seeds, choose_by, new_names)
    picking.note_aliases(entries, table.label)
    table = picking.renamed(table, entries, names)
    picking.note_aliases(entries, table.label)
    results = Results(
        table,
        curves,
        episodes,
        _problems(table, unreadable, tuning_seeds),
        chosen,
        tuning.budgets(found),
        notes + unchosen + _notes(table),
        *picking.in_order(table, entries),
        method,
        baseline,
        tuning_seeds,
        choose_by,
        new_names,
        entries,
    )
    _ = results.contenders  # a mistyped name is refused now, and not when a table is first read
    return results


def _each(given: Any) -> list[Any]:
    return [] if given is None else [given] if isinstance(given, str | Path) else list(given)


def _names(names: Mapping[str, str] | Sequence[str], algos: list[str]) -> Mapping[str, str]:
    if isinstance(names, Mapping):
        return names
    if len(_each(names)) != len(algos):
        raise UserError("a list of names needs one for each of algos; or write names={cql:Ours}")
    return dict(zip(algos, _each(names), strict=True))


def _notes(runs: pd.DataFrame) -> list[str]:
    notes = []
    for cause, rows in runs[runs.status == "not evaluated"].groupby("note"):
        notes.append(f"No score for {counted(len(rows), 'finished run')}: {cause}.")
    if repeats := (runs.status == "duplicate").sum():
        notes.append(f"Not counted, as repeats of others: {counted(repeats, 'run')}.")
    if games := sorted(set(runs.game[runs.reported & runs.normalized_score.isna()])):
        notes.append(f"In no aggregate, for want of a human score: {listed(games)}.")
    return notes


def _problems(
    runs: pd.DataFrame, unreadable: list[str], tuning_seeds: Sequence[int]
) -> pd.DataFrame:
    columns = ["status", "dataset", "label", "seed", "note"]
    troubled = runs.status.isin(["failed", "unfinished"])
    rows = runs.loc[troubled, columns].to_dict("records")
    rows += [{"status": "unreadable", "note": note} for note in unreadable]
    wanted = runs[(runs.source == "") & (runs.reported | troubled) & ~runs.seed.isin(tuning_seeds)]
    seeds = runs.groupby(["dataset", "label"]).seed.unique()
    for dataset, on_dataset in wanted.groupby("dataset"):
        for label in sorted(set(on_dataset.label)):
            present = seeds[dataset, label]
            absent = {"status": "missing", "dataset": dataset, "label": label}
            note = "other rows of this dataset have this seed"
            rows += [
                absent | {"seed": n, "note": note}
                for n in sorted(set(on_dataset.seed) - set(present))
            ]
    return pd.DataFrame(rows, columns=columns).astype({"seed": "Int64"})
