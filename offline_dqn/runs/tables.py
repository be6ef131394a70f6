"""A run's CSV files. `train`, its background players and `evaluate` may add rows at once."""

import csv
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from offline_dqn.errors import blaming
from offline_dqn.files import replacing
from offline_dqn.runs.damage import advising

Row = dict[str, Any]
PLAYED = ("score", "predicted_q", "earned_return")
"""What each evaluation episode measures."""
_TEXT_COLUMNS = ("game", "dataset", "dataset_hash")


def read_rows(path: Path) -> list[Row]:
    """Empty cells are left out of their rows. A table that is not there has no rows."""
    if not path.exists():
        return []
    way_on = "delete it, which loses only its rows"
    with advising(way_on), blaming(path), path.open(newline="", encoding="utf-8-sig") as file:
        names, *lines = csv.reader(file)
        cells = (zip(names, line, strict=True) for line in lines if line)
        rows = [{name: _value(name, cell) for name, cell in row if cell} for row in cells]
        return [{"updates": int(row["updates"])} | row for row in rows]


def write_rows(path: Path, rows: Sequence[Row]) -> None:
    columns = list(dict.fromkeys(key for row in rows for key in row))
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows(rows)


def latest_of_each(rows: Iterable[Row], key: Sequence[str]) -> list[Row]:
    """One row for each value of the `key` columns, in the order in which they were last added."""
    found: dict[tuple[Any, ...], Row] = {}
    for row in rows:
        name = tuple(row.get(column) for column in key)
        found.pop(name, None)
        found[name] = row
    return list(found.values())


def without_played(row: Row) -> Row:
    """Of `metrics.csv`. With several games, such a column has the game's name after a slash."""
    return {name: value for name, value in row.items() if name.partition("/")[0] not in PLAYED}


def known_mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None and not math.isnan(value)]
    return fmean(known) if known else None


def _value(column: str, cell: str) -> str | int | float:
    if column in _TEXT_COLUMNS:
        return cell
    return int(cell) if cell.removeprefix("-").isdigit() else float(cell)
