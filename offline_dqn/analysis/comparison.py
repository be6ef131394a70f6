"""Aggregates over datasets, and methods against baselines."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from offline_dqn.analysis import differences, statistics
from offline_dqn.analysis.labels import ALWAYS_SHOWN, HASHES, Configuration, shown
from offline_dqn.analysis.run_table import Entry
from offline_dqn.analysis.statistics import MIN_RUNS, MIN_RUNS_A_DATASET, Estimate, Strata

_PROFILE_POINTS = 101
_COMPARISON_COLUMNS = [
    *("scope", "measure", "method", "baseline", "verdict", "method_score", "baseline_score"),
    *("difference", "difference_low", "difference_high"),
    *("probability_of_improvement", "probability_low", "probability_high"),
    *("method_runs", "baseline_runs", "also_differ_in", "datasets"),
]


class Scope(NamedTuple):
    """Datasets of one kind, and the normalised scores of each label that has runs on them all."""

    name: str
    group: str
    datasets: list[str]
    strata: dict[str, Strata]
    others: list[str]
    """The group's other datasets."""

    @property
    def title(self) -> str:
        """Says which of the group's datasets these are."""
        if not self.others:
            return self.group
        if len(self.datasets) <= len(self.others):
            return f"{self.group} on {', '.join(self.datasets)}"
        return f"{self.group} without {', '.join(self.others)}"


def scopes(runs: pd.DataFrame, datasets: list[str], labels: list[str]) -> list[Scope]:
    """One for each set of datasets that labels have in common, so more runs never take one away.

    The scope with the most runs goes by its group's name.
    """
    scored = runs[runs.reported & runs.normalized_score.notna()]
    cells = {
        key: each.to_numpy() for key, each in scored.groupby(["label", "dataset"]).normalized_score
    }
    group_of = dict(zip(scored.dataset, scored.group, strict=True))
    found = []
    for group in dict.fromkeys(group_of[name] for name in datasets if name in group_of):
        members = [name for name in datasets if group_of.get(name) == group]
        covered = {
            frozenset(name for name in members if len(cells.get((label, name), ())) >= least)
            for label in labels
            for least in (1, MIN_RUNS_A_DATASET)
        }
        covered |= {first & second for first, second in combinations(covered, 2)}
        own = []
        for some in filter(None, covered):
            inside, others = ([n for n in members if (n in some) == side] for side in (True, False))
            strata: dict[str, Strata] = {
                label: [cells[label, name] for name in inside]
                for label in labels
                if all((label, name) in cells for name in inside)
            }
            own.append(Scope(group, group, inside, strata, others))
        first, *rest = sorted(own, key=lambda scope: (-_count_runs(scope), scope.title))
        found += [first, *(s._replace(name=s.title if s.others else f"all {group}") for s in rest)]
    return found


def _count_runs(scope: Scope) -> int:
    return sum(len(runs) for strata in scope.strata.values() for runs in strata)


def aggregates(scopes: list[Scope]) -> pd.DataFrame:
    rows = []
    for scope in scopes:
        for label, strata in scope.strata.items():
            row = [scope.name, label, len(strata), sum(map(len, strata)), ", ".join(scope.others)]
            for name, statistic in statistics.AGGREGATES.items():
                rows.append([*row, name, *statistics.bootstrap(statistic, strata)])
    columns = ["group", "label", "datasets", "runs", "missing", "statistic", *Estimate._fields]
    return pd.DataFrame(rows, columns=columns)


def profiles(runs: pd.DataFrame, scopes: list[Scope]) -> pd.DataFrame:
    scores = runs.normalized_score[runs.reported].dropna()
    thresholds = np.linspace(min([0, *scores]) - 0.05, max([1, *scores]) + 0.05, _PROFILE_POINTS)
    rows = [
        [scope.name, label, threshold, share]
        for scope in scopes
        for label, strata in scope.strata.items()
        for threshold, share in zip(thresholds, statistics.profile(strata, thresholds), strict=True)
    ]
    return pd.DataFrame(rows, columns=["group", "label", "threshold", "share_above"])


class _Side(NamedTuple):
    """One label's runs on one dataset."""

    score: np.ndarray
    normalized_score: np.ndarray
    configuration: Configuration
    is_outside: bool
    is_bare_mean: bool


def comparisons(
    runs: pd.DataFrame,
    entries: list[Entry],
    datasets: list[str],
    methods: list[str],
    baselines: Sequence[list[str]],
) -> pd.DataFrame:
    """Each of `methods` meets, of each baseline's labels, the one that is most like it."""
    reported = runs[runs.reported]
    sides = {
        key: _Side(
            own.score.to_numpy(),
            own.normalized_score.to_numpy(),
            entries[own.index[0]].configuration,
            own.source.iloc[0] != "",
            own.seed.isna().all(),
        )
        for key, own in reported.groupby(["dataset", "label"])
    }
    group_of = dict(zip(reported.dataset, reported.group, strict=True))
    pairs: dict[tuple[str, str, str], dict[str, tuple[_Side, _Side]]] = {}
    for labels in baselines:
        for dataset in datasets:
            for method in (label for label in methods if (dataset, label) in sides):
                ours = sides[dataset, method]
                rivals = {
                    n: sides[dataset, n] for n in labels if (dataset, n) in sides and n != method
                }
                group = group_of[dataset]
                for rival in _nearest(ours, rivals):
                    if dataset not in pairs.get((rival, method, group), ()):  # each pair meets once
                        matches = pairs.setdefault((method, rival, group), {})
                        matches[dataset] = ours, rivals[rival]
    rows = []
    for (method, rival, group), matches in pairs.items():
        for some in _aggregable(matches):
            scope = f"{group} ({len(some)} datasets)"
            rows.append(_compare(scope, method, rival, some, "normalized_score"))
        rows += [
            _compare(name, method, rival, {name: match}, "score") for name, match in matches.items()
        ]
    return pd.DataFrame(rows, columns=_COMPARISON_COLUMNS)


def _nearest(ours: _Side, rivals: dict[str, _Side]) -> list[str]:
    """Of equally similar ones the best. One with too few runs does not hide one with enough."""
    ranked = sorted(
        rivals, key=lambda n: (len(_differing(ours, rivals[n])), -rivals[n].score.mean())
    )
    decisive = [n for n in ranked if min(len(ours.score), len(rivals[n].score)) >= MIN_RUNS]
    return list(dict.fromkeys(ranked[:1] + decisive[:1]))


def _aggregable(
    matches: dict[str, tuple[_Side, _Side]],
) -> Iterator[dict[str, tuple[_Side, _Side]]]:
    """All the datasets that have human scores, and those of them with the runs for a verdict."""
    every = {n: pair for n, pair in matches.items() if not np.isnan(pair[0].normalized_score).any()}
    decisive = {
        n: (a, b)
        for n, (a, b) in every.items()
        if min(len(a.score), len(b.score)) >= MIN_RUNS_A_DATASET
    }
    if len(every) > 1:
        yield every
    if 1 < len(decisive) < len(every):
        yield decisive


def _differing(first: _Side, second: _Side) -> list[str]:
    """A setting with no effect on one of them, such as BC's discount, is no difference."""
    if first.is_outside or second.is_outside:
        return []
    ours, theirs = first.configuration, second.configuration
    return [
        key
        for key in ours | theirs
        if key not in HASHES and not key.startswith("algo.")
        if (key in ours and key in theirs) or key in (*ALWAYS_SHOWN, "noisy")
        if shown(ours.get(key)) != shown(theirs.get(key))
    ]


def _compare(
    scope: str, method: str, baseline: str, matches: dict[str, tuple[_Side, _Side]], column: str
) -> list[Any]:
    ours, theirs = ([getattr(pair[side], column) for pair in matches.values()] for side in (0, 1))
    measure, centre = ("mean score", statistics.mean)
    if column == "normalized_score":
        measure, centre = ("IQM of normalised scores", statistics.iqm)
    gap, chance = (
        differences.difference(centre, ours, theirs),
        differences.improvement(ours, theirs),
    )
    verdict = differences.verdict(gap)
    if any(side.is_bare_mean for pair in matches.values() for side in pair):
        verdict, chance = "no verdict", Estimate(np.nan, np.nan, np.nan)
    return [
        *(scope, measure, method, baseline, verdict, float(centre(ours)), float(centre(theirs))),
        *(*gap, *chance, sum(map(len, ours)), sum(map(len, theirs))),
        ", ".join(sorted({key for pair in matches.values() for key in _differing(*pair)})),
        len(matches),
    ]
