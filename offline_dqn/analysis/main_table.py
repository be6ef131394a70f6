"""The table that every paper has: datasets down, algorithms across, and the best in bold."""

from dataclasses import dataclass
from math import isnan, nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from offline_dqn.analysis import differences, statistics
from offline_dqn.analysis.comparison import Scope
from offline_dqn.analysis.statistics import Strata
from offline_dqn.analysis.tables import Figures, Grid, digits_for, markdown, markdown_text
from offline_dqn.envs.games import normalized_score

DATA = "data's score"
_MOST_ACROSS = 8


class Row(NamedTuple):
    name: str
    cells: dict[str, Figures]
    """By label, and under `DATA` the data's own."""
    is_aggregate: bool = False


@dataclass(frozen=True)
class MainTable:
    labels: list[str]
    rows: list[Row]
    caption: str

    def numbers(self) -> pd.DataFrame:
        rows = [
            {"dataset": row.name} | {label: cell.value for label, cell in row.cells.items()}
            for row in self.rows
        ]
        return pd.DataFrame(rows, columns=["dataset", DATA, *self.labels])

    def markdown(self) -> str:
        return f"{markdown(self.grid())}\n{markdown_text(self.caption)}\n"

    def grid(self) -> Grid:
        """A sweep of many settings on few datasets is turned on its side, to fit a page."""
        columns, nothing = [DATA, *self.labels], Figures(nan)
        if len(self.labels) > max(_MOST_ACROSS, len(self.rows)):
            lines = [
                [label, *(row.cells.get(label, nothing) for row in self.rows)] for label in columns
            ]
            return Grid(["algorithm", *(row.name for row in self.rows)], lines, {1})
        lines = [
            [row.name, *(row.cells.get(label, nothing) for label in columns)] for row in self.rows
        ]
        return Grid(["dataset", *columns], lines, {sum(not row.is_aggregate for row in self.rows)})


def build(
    runs: pd.DataFrame, summary: pd.DataFrame, labels: list[str], scopes: list[Scope]
) -> MainTable:
    runs = runs[runs.reported]
    scores = {key: [each.to_numpy()] for key, each in runs.groupby(["dataset", "label"]).score}
    bare = summary[summary.seeds == 0].groupby("dataset").label.agg(set)
    behaviour = runs.groupby("dataset")[["game", "behaviour_score"]].first()
    rows = []
    for dataset, own in summary.groupby("dataset", sort=False):
        strata: dict[str, Strata] = {label: scores[dataset, label] for label in own.label}
        best = _best(statistics.mean, strata, bare.get(dataset, set()))
        digits = digits_for([*own.score, behaviour.behaviour_score[dataset]])
        cells = {
            row.label: Figures(row.score, row.score_std, digits, row.label in best)
            for row in own.itertuples()
        }
        rows.append(
            Row(dataset, cells | {DATA: Figures(behaviour.behaviour_score[dataset], nan, digits)})
        )
    several = [scope for scope in scopes if len(scope.datasets) > 1]
    for scope in several or [scope for scope in scopes if scope.name == scope.group]:
        best = _best(
            statistics.iqm, scope.strata, set().union(*bare.reindex(scope.datasets).dropna())
        )
        cells = {
            label: Figures(float(statistics.iqm(strata)), nan, 2, label in best)
            for label, strata in scope.strata.items()
        }
        data = np.array([normalized_score(*behaviour.loc[name]) for name in scope.datasets])
        if not np.isnan(data).any():  # four of each, so that exact quarters are cut
            cells[DATA] = Figures(float(statistics.iqm([data.repeat(4)])), nan, 2)
        count = f" ({len(scope.datasets)} datasets)" * (len(scope.datasets) > 1)
        rows.append(Row(f"IQM, {scope.title}{count}", cells, is_aggregate=True))
    present = set(summary.label)
    return MainTable([label for label in labels if label in present], rows, _caption(summary, rows))


def _best(centre: differences.Centre, strata: dict[str, Strata], bare: set[str]) -> set[str]:
    """The best runs, those that cannot be told from them, and a bare mean that tops them all."""
    if len(strata) < 2:
        return set()
    values = {label: float(centre(each)) for label, each in strata.items()}
    best = {label for label, value in values.items() if value == max(values.values())}
    tested = [label for label in strata if label not in bare]
    if tested:
        top = max(tested, key=values.__getitem__)
        best.add(top)
        for label in tested:
            gap = differences.difference(centre, strata[top], strata[label])
            if isnan(gap.low):
                gap = differences.welch(centre, strata[top], strata[label])
            if gap.low <= 0:
                best.add(label)
    return best


def _caption(summary: pd.DataFrame, rows: list[Row]) -> str:
    seeds = summary.seeds[summary.seeds > 0]
    sentences = ["Final scores."]
    if len(seeds) and seeds.max() > 1:
        counts = " to ".join(map(str, sorted({seeds.min(), seeds.max()})))
        sentences = [f"Final scores: mean ± standard deviation over {counts} seeds."]
    elif len(seeds):
        sentences = ["Final scores, of one seed each."]
    if any(row.is_aggregate for row in rows):
        sentences.append("IQM is the interquartile mean of human-normalised scores.")
    if any(cell.bold for row in rows for cell in row.cells.values()):
        sentences.append(
            "Bold marks the best for each dataset, and those that cannot be told from it."
        )
        if (summary.seeds < 2).any():
            sentences.append("A single run or bare mean is not tested against the best.")
    if sources := sorted(set(summary.source) - {""}):
        sentences.append(f"Outside scores are as given in {', '.join(sources)}.")
    return " ".join(sentences)
