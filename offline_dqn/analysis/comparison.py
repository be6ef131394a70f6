"""Aggregates over datasets, and one method against a baseline."""

from collections.abc import Iterator
from math import isnan
from typing import Any

import numpy as np
import pandas as pd

from offline_dqn.analysis import statistics
from offline_dqn.analysis.labels import shown
from offline_dqn.analysis.statistics import Estimate, Strata
from offline_dqn.errors import unknown

DEFAULT_METHOD = "cql"
DEFAULT_BASELINES = ("dqn", "qrdqn")
_PROFILE_POINTS = 101
_COMPARISON_COLUMNS = [
    *("scope", "measure", "method", "baseline", "verdict", "method_score", "baseline_score"),
    *("difference", "difference_low", "difference_high"),
    *("probability_of_improvement", "probability_low", "probability_high"),
    *("method_runs", "baseline_runs", "also_differ_in"),
]


def check_name(name: str | None, runs: pd.DataFrame) -> None:
    known = {*runs.algo, *runs.label}
    if name is not None and name not in known:
        raise unknown("method or baseline", name, known)


def aggregates(runs: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for group, label, strata, absent in _strata(runs):
        row = [group, label, len(strata), sum(map(len, strata)), ", ".join(absent)]
        for name, statistic in statistics.AGGREGATES.items():
            # Beside figures for all of the group's datasets, one for some of them would mislead.
            figure = (np.nan,) * 3 if absent else statistics.estimate(statistic, strata)
            rows.append([*row, name, *figure])
    columns = ["group", "label", "datasets", "runs", "missing", "statistic", *Estimate._fields]
    return pd.DataFrame(rows, columns=columns)


def profiles(runs: pd.DataFrame) -> pd.DataFrame:
    scores = runs.normalized_score[runs.reported].dropna()
    thresholds = np.linspace(min([0, *scores]) - 0.05, max([1, *scores]) + 0.05, _PROFILE_POINTS)
    rows = [
        [group, label, threshold, share]
        for group, label, strata, absent in _strata(runs)
        if not absent
        for threshold, share in zip(thresholds, statistics.profile(strata, thresholds), strict=True)
    ]
    return pd.DataFrame(rows, columns=["group", "label", "threshold", "share_above"])


def comparisons(
    runs: pd.DataFrame, settings: pd.DataFrame, method: str | None, baseline: str | None
) -> pd.DataFrame:
    """Each configuration of the method meets the baseline configuration that is most like it."""
    rows = []
    for group, members in runs[runs.reported].groupby("group"):
        pairs: dict[tuple[str, str], list[tuple[pd.DataFrame, pd.DataFrame, list[str]]]] = {}
        per_dataset = []
        for dataset, here in members.groupby("dataset"):
            by_label = dict(tuple(here.groupby("label")))
            rivals = _named(by_label, (baseline,) if baseline else DEFAULT_BASELINES)
            for label in _named(by_label, (method or DEFAULT_METHOD,)):
                ours = by_label[label]
                gaps = {
                    rival: _differences(settings, ours.index[0], by_label[rival].index[0])
                    for rival in rivals
                    if rival != label
                }
                if not gaps:
                    continue
                rival = min(gaps, key=lambda name: (len(gaps[name]), -by_label[name].score.mean()))
                match = (ours, by_label[rival], gaps[rival])
                per_dataset.append(_compare(str(dataset), label, rival, [match], "score"))
                if ours.normalized_score.notna().all():
                    pairs.setdefault((label, rival), []).append(match)
        for (label, rival), matches in pairs.items():
            if len(matches) > 1:
                scope = f"{group} ({len(matches)} datasets)"
                rows.append(_compare(scope, label, rival, matches, "normalized_score"))
        rows += per_dataset
    return pd.DataFrame(rows, columns=_COMPARISON_COLUMNS)


def _strata(runs: pd.DataFrame) -> Iterator[tuple[str, str, Strata, list[str]]]:
    """For each group and label: its normalised scores, and the datasets that it has none on."""
    scored = runs[runs.reported & runs.normalized_score.notna()]
    for group, members in scored.groupby("group"):
        for label, own in members.groupby("label"):
            strata = [scores.to_numpy() for _, scores in own.groupby("dataset").normalized_score]
            yield str(group), str(label), strata, sorted(set(members.dataset) - set(own.dataset))


def _named(by_label: dict[Any, pd.DataFrame], names: tuple[str, ...]) -> list[str]:
    return [
        label for label, runs in by_label.items() if label in names or runs.algo.iloc[0] in names
    ]


def _differences(settings: pd.DataFrame, first: int, second: int) -> list[str]:
    ours, theirs = settings.loc[first].dropna().to_dict(), settings.loc[second].dropna().to_dict()
    return [
        key
        for key in settings
        if key != "code"
        and not key.startswith("algo.")
        and shown(ours.get(key)) != shown(theirs.get(key))
    ]


def _compare(
    scope: str,
    method: str,
    baseline: str,
    matches: list[tuple[pd.DataFrame, pd.DataFrame, list[str]]],
    column: str,
) -> list[Any]:
    ours = [match[0][column].to_numpy() for match in matches]
    theirs = [match[1][column].to_numpy() for match in matches]
    measure, centre = ("mean score", statistics.mean)
    if column == "normalized_score":
        measure, centre = ("IQM of normalised scores", statistics.iqm)
    difference = statistics.estimate(lambda a, b: centre(a) - centre(b), ours, theirs)
    chance = statistics.estimate(statistics.probability_of_improvement, ours, theirs)
    if isnan(difference.low):
        verdict = "too few runs"
    elif difference.low > 0 and chance.low > 0.5:
        verdict = "better"
    elif difference.high < 0 and chance.high < 0.5:
        verdict = "worse"
    else:
        verdict = "unclear"
    return [
        *(scope, measure, method, baseline, verdict, float(centre(ours)), float(centre(theirs))),
        *(*difference, *chance, sum(map(len, ours)), sum(map(len, theirs))),
        ", ".join(sorted({key for match in matches for key in match[2]})),
    ]
