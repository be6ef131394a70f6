"""Tables as CSV, Markdown and LaTeX. In each, a name that a user chose stays text."""

import html
import re
from math import isnan
from pathlib import Path
from typing import Any

import pandas as pd

_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "–": "--",
    }
)
_LATEX_OPENING = r"""% Compiles alone, and can be \input into a paper.
\makeatletter
\ifx\@nodocument\relax
  \makeatother\def\closetable{}
\else
  \makeatother\documentclass{article}\def\closetable{\end{document}}
  \usepackage[T1]{fontenc}\usepackage[a3paper,landscape,margin=2cm]{geometry}
  \begin{document}
\fi
"""


def number(value: float, digits: int = 1) -> str:
    return "–" if isnan(value) else f"{value:,.{digits}f}"


def with_spread(value: float, spread: float, digits: int = 1) -> str:
    return number(value, digits) + ("" if isnan(spread) else f" ± {number(spread, digits)}")


def with_interval(value: float, low: float, high: float, digits: int = 2) -> str:
    interval = "" if isnan(low) else f" [{number(low, digits)}, {number(high, digits)}]"
    return number(value, digits) + interval


def readable_summary(summary: pd.DataFrame) -> pd.DataFrame:
    columns = ["dataset", "transitions", "data's score", "online agent's final", "algorithm"]
    columns += ["updates", "seeds", "final score", "human-normalised", "best checkpoint"]
    rows = [
        [
            row.dataset,
            f"{row.transitions:,}",
            number(row.behaviour_score),
            number(row.online_score),
            row.label,
            f"{row.updates:,}",
            str(row.seeds),
            with_spread(row.score, row.score_std),
            with_spread(row.normalized_score, row.normalized_std, 2),
            number(row.best_checkpoint_score),
        ]
        for row in _rows(summary)
    ]
    return pd.DataFrame(rows, columns=columns)


def readable_aggregates(aggregates: pd.DataFrame) -> pd.DataFrame:
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for row in _rows(aggregates):
        opening = {
            "data": row.group,
            "algorithm": row.label,
            "datasets": str(row.datasets),
            "runs": str(row.runs),
        }
        cells = rows.setdefault((row.group, row.label), opening)
        cells[row.statistic] = with_interval(row.value, row.low, row.high)
        if row.missing:
            cells["datasets"] = f"{row.datasets}; no runs on {row.missing}"
    return pd.DataFrame(list(rows.values()))


def write_csv(table: pd.DataFrame, path: Path) -> None:
    def as_text(cell: Any) -> Any:
        is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        return "'" + cell if is_formula else cell

    text_columns = table.select_dtypes(exclude=["number", "bool"])
    table.assign(**text_columns.map(as_text)).to_csv(path, index=False)


def markdown(table: pd.DataFrame) -> str:
    def line(cells: Any) -> str:
        escaped = (re.sub(r"([\\`*_\[\]|~$])", r"\\\1", _one_line(cell)) for cell in cells)
        return "| " + " | ".join(html.escape(cell, quote=False) for cell in escaped) + " |\n"

    return (
        line(table.columns)
        + "| --- " * table.shape[1]
        + "|\n"
        + "".join(map(line, table.to_numpy()))
    )


def latex(table: pd.DataFrame) -> str:
    def line(cells: Any) -> str:
        return " & ".join("{" + _latex_text(_one_line(cell)) + "}" for cell in cells) + " \\\\\n"

    return (
        f"{_LATEX_OPENING}\\begin{{tabular}}{{{'l' * table.shape[1]}}}\n\\hline\n"
        f"{line(table.columns)}\\hline\n{''.join(map(line, table.to_numpy()))}"
        "\\hline\n\\end{tabular}\n\\closetable\n"
    )


def _latex_text(text: str) -> str:
    # pdflatex stops at any letter that it has no font for, so those go by their code points.
    return re.sub(
        "[^ -~À-ÖØ-öø-ÿ]", lambda match: f"U+{ord(match[0]):04X}", text.translate(_LATEX_ESCAPES)
    )


def _one_line(cell: Any) -> str:
    return " ".join(str(cell).split())


def _rows(table: pd.DataFrame) -> Any:
    return table.itertuples()
