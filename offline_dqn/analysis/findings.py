"""The headline: what the comparisons show, each thing once, in plain words."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from offline_dqn.analysis import comparison
from offline_dqn.analysis.labels import ALWAYS_SHOWN, counted, listed
from offline_dqn.analysis.results import Results
from offline_dqn.analysis.statistics import MIN_RUNS, MIN_RUNS_A_DATASET
from offline_dqn.analysis.tables import digits_for, number

_MOST_LABELS = 3
"""A method with more is a sweep, whose verdicts are counted and not spelled out."""
_MOST_NAMED = 6
_UNTESTED = {
    "too few runs": "there are too few seeds for a verdict",
    "no verdict": "a bare mean gets no verdict",
}


class Finding(NamedTuple):
    text: str
    tone: str = ""
    """`better` if the method won everything here, and `worse` if it lost anything."""


def findings(results: Results) -> list[Finding]:
    table = results.comparisons
    methods, baselines = results.contenders
    if table.empty:
        return [Finding(_nothing_compared(results))]
    is_sweep = (
        table.method.nunique()
        > _MOST_LABELS * results.runs[results.runs.label.isin(methods)].algo.nunique()
    )
    if is_sweep:
        found = [
            _tally(table[table.baseline.isin(labels)], results)
            for labels in baselines
            if table.baseline.isin(labels).any()
        ]
        luck = "Luck flatters the best of many: choose on tuning_seeds=, and report other seeds."
        found.append(Finding(luck))
    else:
        found = [_pair(rows) for _, rows in table.groupby(["method", "baseline"], sort=False)]
        found += _others_ahead(results)
    if (table.verdict == "too few runs").any():
        need = f"{MIN_RUNS} seeds of each, or in aggregate {MIN_RUNS_A_DATASET} on each dataset"
        found.append(Finding(f"A verdict needs {need}."))
    reported = results.runs[results.runs.reported]
    if unmet := set(reported.dataset[reported.label.isin(methods)]) - set(table.scope):
        found.append(Finding(f"No baseline ran on {listed(sorted(unmet))}."))
    return found


def _nothing_compared(results: Results) -> str:
    labels = results.main_table.labels
    if not labels:
        return "Nothing could be compared: no run has a final score."
    if len(labels) == 1:
        return f"Nothing could be compared: only {labels[0]} has scores."
    return (
        "Nothing could be compared: no dataset has scores of both the method and a baseline. "
        "Name a pair with method= and baseline=."
    )


def _pair(rows: pd.DataFrame) -> Finding:
    method, baseline = rows.method.iloc[0], rows.baseline.iloc[0]
    sentences = []
    for verdict, winner, loser in (("better", method, baseline), ("worse", baseline, method)):
        if (some := rows[rows.verdict == verdict]).size:
            sentences.append(f"{winner} beats {loser} {_where(some, rows)}.")
    if (unclear := rows[rows.verdict == "unclear"]).size:
        sentence = f"These runs cannot tell {method} from {baseline} {_where(unclear, rows)}"
        behind = unclear[unclear.difference < 0]
        if len(behind) and len(rows) > 1:
            where = "each time" if len(behind) == len(unclear) > 1 else _where(behind, rows)
            sentence += f"; {baseline} scores higher {'there' if len(unclear) == 1 else where}"
        sentences.append(f"{sentence}.")
    for verdict, reason in _UNTESTED.items():
        for sign, words in ((1, "higher than"), (-1, "lower than"), (0, "the same as")):
            if (some := rows[(rows.verdict == verdict) & (np.sign(rows.difference) == sign)]).size:
                where = _where(some, rows)
                sentences.append(f"{method} scores {words} {baseline} {where}, but {reason}.")
    differing = {key for keys in rows.also_differ_in for key in keys.split(", ")}
    said = {key for key in differing if f" {key}=" in method and f" {key}=" in baseline}
    if keys := sorted(differing - {"", *ALWAYS_SHOWN, *said}):
        sentences.append(f"The two also differ in {listed(keys)}.")
    return Finding(" ".join(sentences), _tone(rows))


def _where(some: pd.DataFrame, every: pd.DataFrame) -> str:
    single, total = some[some.datasets == 1], (every.datasets == 1).sum()
    places = []
    if len(single) == total == 1:
        [row] = single.itertuples()
        digits = digits_for([row.method_score, row.baseline_score])
        first, second = (number(each, digits) for each in (row.method_score, row.baseline_score))
        first, second = (second, first) if row.verdict == "worse" else (first, second)
        places.append(f"on {row.scope} ({first} against {second})")
    elif len(single) == total:
        places.append("on both datasets" if total == 2 else f"on all {total} datasets")
    elif len(single) > _MOST_NAMED:
        places.append(f"on {len(single)} of the {total} datasets")
    elif len(single):
        places.append(f"on {listed(single.scope)}")
    if len(single) < len(some):
        scopes = some.scope[some.datasets > 1]
        names = scopes.str.replace(r"(.*) \((\d+ datasets)\)$", r"\2 of \1", regex=True)
        places.append(f"in aggregate over {listed(names)}")
    return ", and ".join(places)


def _tally(rows: pd.DataFrame, results: Results) -> Finding:
    def name(labels: pd.Series) -> str:
        algos = results.runs.algo[results.runs.label.isin(labels)].unique()
        return labels.iloc[0] if labels.nunique() == 1 else listed(map(results.name_of, algos))

    single = rows[rows.datasets == 1]
    words = {"better": "better in", "worse": "worse in", "unclear": "not told apart in"}
    counts = single.verdict.map(lambda verdict: words.get(verdict, "without a verdict in"))
    outcomes = listed(f"{what} {count}" for what, count in counts.value_counts().items())
    text = (
        f"{counted(single.method.nunique(), 'setting')} of {name(rows.method)} met "
        f"{name(rows.baseline)} in {counted(len(single), 'comparison')}: {outcomes}."
    )
    return Finding(text, _tone(single))


def _others_ahead(results: Results) -> Iterator[Finding]:
    """An algorithm that beats the method is news even if nobody named it as a baseline."""
    methods, _ = results.contenders
    runs = results.runs[results.runs.reported]
    met = runs.algo[runs.label.isin({*methods, *results.comparisons.baseline})]
    rest = [sorted(set(own)) for _, own in runs[~runs.algo.isin(met)].groupby("algo").label]
    table = comparison.comparisons(results.runs, results.entries, results.datasets, methods, rest)
    for (method, other), rows in table.groupby(["method", "baseline"], sort=False):
        if (lost := rows[rows.verdict == "worse"]).size:
            yield Finding(f"{other} beats {method} {_where(lost, rows)}.", "worse")


def _tone(rows: pd.DataFrame) -> str:
    verdicts = set(rows.verdict)
    return "worse" if "worse" in verdicts else "better" if verdicts == {"better"} else ""
