"""Tables as text, CSV and Markdown. In each, a name that a user chose stays text."""

import html
import re
from collections.abc import Iterable, Sequence
from math import isnan, nan
from typing import Any, NamedTuple

import pandas as pd


class Figures(NamedTuple):
    """A cell that holds a number, and perhaps its spread."""

    value: float
    spread: float = nan
    digits: int = 1
    bold: bool = False

    def __str__(self) -> str:
        return with_spread(self.value, self.spread, self.digits)


class Grid(NamedTuple):
    """A table as it is read. A cell is text or `Figures`."""

    header: Sequence[str]
    lines: Sequence[Sequence[Any]]
    rules: set[int] | frozenset[int] = frozenset()
    """The lines that have a rule above them."""

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Grid":
        return cls(list(table.columns), table.to_numpy(object).tolist())

    def is_numeric(self, column: int) -> bool:
        return any(isinstance(line[column], Figures) for line in self.lines)


def digits_for(values: Iterable[float]) -> int:
    """The decimals that suit scores of this size, such as Qbert's, Pong's or MiniGrid's."""
    largest = max((abs(value) for value in values if not isnan(value)), default=0)
    return 0 if largest >= 1000 else 1 if largest >= 2 else 2


def number(value: float, digits: int = 1) -> str:
    return "–" if pd.isna(value) else f"{value:z,.{digits}f}".replace("-", "−")


def with_spread(value: float, spread: float, digits: int = 1) -> str:
    return number(value, digits) + ("" if isnan(spread) else f" ± {number(spread, digits)}")


def with_interval(value: float, low: float, high: float, digits: int = 2) -> str:
    interval = "" if isnan(low) else f" [{number(low, digits)}, {number(high, digits)}]"
    return number(value, digits) + interval


def between(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys([number(low, 0), number(high, 0)]))


def readable_summary(summary: pd.DataFrame) -> pd.DataFrame:
    columns = ["dataset", "transitions", "data's score", "online agent's final", "algorithm"]
    columns += ["updates", "seeds", "final score", "human-normalised", "best checkpoint"]
    digits = summary.groupby("dataset").score.agg(digits_for)
    rows = [
        [
            row.dataset,
            number(row.transitions, 0),
            number(row.behaviour_score, digits[row.dataset]),
            number(row.online_score, digits[row.dataset]),
            row.label,
            number(row.updates, 0),
            str(row.seeds or "–"),
            with_spread(row.score, row.score_std, digits[row.dataset]),
            with_spread(row.normalized_score, row.normalized_std, 2),
            number(row.best_checkpoint_score, digits[row.dataset]),
        ]
        for row in summary.itertuples()
    ]
    table = pd.DataFrame(rows, columns=columns)
    if summary.chosen_checkpoint_score.notna().any():
        scores = summary.chosen_checkpoint_score
        table["chosen checkpoint"] = list(map(number, scores, digits[summary.dataset]))
    return table


def readable_aggregates(aggregates: pd.DataFrame) -> pd.DataFrame:
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for row in aggregates.itertuples():
        opening = {
            "data": row.group,
            "algorithm": row.label,
            "datasets": str(row.datasets),
            "runs": str(row.runs),
        }
        cells = rows.setdefault((row.group, row.label), opening)
        cells[row.statistic] = with_interval(row.value, row.low, row.high)
    return pd.DataFrame(list(rows.values()), columns=None if rows else ["data", "algorithm"])


def readable_comparisons(comparisons: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for row in comparisons.itertuples():
        digits = 3 if row.datasets > 1 else digits_for([row.method_score, row.baseline_score])
        gap = with_interval(row.difference, row.difference_low, row.difference_high, digits)
        chance = number(row.probability_of_improvement, 2)
        rows.append([row.method, row.baseline, row.scope, gap, row.verdict, chance])
    columns = ["method", "baseline", "data", "difference", "verdict", "probability of improvement"]
    return pd.DataFrame(rows, columns=columns)


def csv(table: pd.DataFrame) -> str:
    def as_text(cell: Any) -> Any:
        is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        return "'" + cell if is_formula else cell

    text_columns = table.select_dtypes(exclude=["number", "bool"])
    safe = table.assign(**text_columns.map(as_text)).rename(columns=as_text)
    return safe.to_csv(index=False, lineterminator="\n")


def plain(grid: Grid) -> str:
    """For a terminal. A star stands for bold."""
    columns = []
    for place, cells in enumerate(zip(grid.header, *grid.lines, strict=True)):
        texts = [one_line(cell) for cell in cells]
        if grid.is_numeric(place):
            texts = [t + "*" * getattr(c, "bold", 0) for t, c in zip(texts, cells, strict=True)]
        columns.append([text.ljust(max(map(len, texts))) for text in texts])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def markdown(table: Grid | pd.DataFrame) -> str:
    def cell_text(cell: Any) -> str:
        return f"**{cell}**" if getattr(cell, "bold", False) else markdown_text(cell)

    grid = table if isinstance(table, Grid) else Grid.of(table)
    rule = ["---:" if grid.is_numeric(place) else "---" for place in range(len(grid.header))]
    lines = [grid.header, rule, *grid.lines]
    return "".join(f"| {' | '.join(map(cell_text, line))} |\n" for line in lines)


def markdown_text(text: Any) -> str:
    return html.escape(re.sub(r"([\\`*_\[\]|~$])", r"\\\1", one_line(text)), quote=False)


def one_line(cell: Any) -> str:
    return " ".join(str(cell).split())
