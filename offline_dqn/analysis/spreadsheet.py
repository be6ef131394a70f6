"""Reading a CSV file as a spreadsheet saves it: any usual separator, decimal mark and title."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path

from offline_dqn.errors import UserError

Line = tuple[int, dict[str, str]]
"""A line's number, and its cells by column."""
_SEPARATORS = ",;\t|"
_MOST_BYTES = 50_000_000
_SPELLINGS = str.maketrans("−–", "--", " '’")
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{other}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?",
        re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}


def read_lines(
    path: Path, required: Iterable[str], aliases: Mapping[str, str]
) -> tuple[list[Line], str]:
    """The lines under the header that names the `required` columns, and the separator."""
    if not path.is_file():
        raise UserError("there is no such file")
    if path.stat().st_size > _MOST_BYTES:
        raise UserError(f"it is over {_MOST_BYTES // 10**6} MB, which no table of scores is")
    try:
        text = path.read_text(encoding=json.detect_encoding(path.read_bytes()))  # UTF-8 or UTF-16
    except UnicodeDecodeError:
        raise UserError('it is not UTF-8 text; save it as "CSV UTF-8"') from None
    lacking = list(required)
    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        for place, (_, cells) in enumerate(rows):
            header = _header(cells, aliases)
            absent = [name for name in required if name not in header]
            if not absent:
                return _under(header, rows[place + 1 :], aliases), separator
            lacking = min(lacking, absent, key=len)
    raise UserError(f"it has no column named {' or '.join(lacking)}")


def decimal_mark(cells: Mapping[int, str], separator: str) -> str:
    """From a column's cells, by line. Alone, 4,068 could be four thousand or about four."""
    settled: dict[str, int] = {}
    for line, cell in cells.items():
        readings = {mark: number(cell, mark) for mark in ".,"}
        possible = [mark for mark, value in readings.items() if value is not None]
        if not possible:
            raise UserError(f"line {line}: {cell!r} is not a number")
        if len(possible) == 1:
            settled.setdefault(possible[0], line)
    if len(settled) > 1:
        raise UserError(
            f"line {settled['.']} has a decimal point and line {settled[',']} a decimal comma; "
            "use one of them"
        )
    if settled:
        return next(iter(settled))
    for line, cell in cells.items():
        if number(cell, ".") != number(cell, ",") and ("," in cell or separator == ";"):
            raise UserError(
                f"line {line}: {cell!r} could be {number(cell, '.'):g} or {number(cell, ','):g}; "
                "leave out thousands separators, or add a digit to the decimals"
            )
    return "."


def number(cell: str, mark: str) -> float | None:
    cell = unicodedata.normalize("NFKC", cell).translate(_SPELLINGS)
    if not _NUMBERS[mark].fullmatch(cell):
        return None
    return float(cell.replace("," if mark == "." else ".", "").replace(mark, "."))


def _header(cells: list[str], aliases: Mapping[str, str]) -> list[str]:
    names = [re.sub(r"[\s-]+", "_", cell.casefold()) for cell in cells]
    return [name if aliases.get(name) in names else aliases.get(name, name) for name in names]


def _under(
    header: list[str], rows: list[tuple[int, list[str]]], aliases: Mapping[str, str]
) -> list[Line]:
    if twice := {name for name in header if name and header.count(name) > 1}:
        raise UserError(f"it has two columns for {min(twice)}")
    width = max(place for place, name in enumerate(header, 1) if name)
    lines = []
    for line, cells in rows:
        if any(cells[width:]):
            raise UserError(
                f"line {line} has more cells than the header; quote a cell that holds a comma"
            )
        if any(cells) and _header(cells, aliases) != header:  # joined files repeat the header
            lines.append((line, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))))
    return lines
