"""Remakes the docs' tables, between `<!-- NAME ARGUMENTS -->` and `<!-- end -->`, and figures.

A link to `EXPERIMENT.FIGURE.svg` stands for that figure of the report on a stored experiment.
"""

import json
import re
import shlex
from itertools import zip_longest
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks import score_tables, speed_tables
from benchmarks.score_tables import table
from offline_dqn.analysis import figures
from offline_dqn.analysis.tables import markdown, number, with_spread

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "benchmarks" / "results"
PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def stored(name: str) -> Any:
    return json.loads((RESULTS / f"{name}.json").read_bytes())


def scale() -> str:
    found = stored("scale")
    rows = [
        {
            "dataset": name,
            "transitions": f"{row['transitions'] / 1e6:g}M",
            "bytes a frame in memory": row["memory_bytes_each"],
            "in the file": row["file_bytes_each"],
            "first open, s": f"{row['first_open_seconds']:.1f}",
            "later, s": f"{row['later_open_seconds']:.1f}",
            "a batch, ms": row["batch_milliseconds"],
            "32×30 sequences, ms": row.get("sequence_batch_milliseconds"),
            "first open of an older file, s": row.get("first_open_unsealed_seconds"),
        }
        for name, row in found["datasets"].items()
    ]
    peaks = " and ".join(
        f"{mb:,} MB over {int(n):,} steps" for n, mb in found["collect_peak_megabytes"].items()
    )
    mixed = "".join(
        f"From {count} dataset{'s' * (count != '1')}, a batch takes {milliseconds} ms.\n"
        for count, milliseconds in found.get("batch_milliseconds_by_datasets", {}).items()
    )
    return (
        f"{table(rows)}\n{mixed}Two processes on one dataset hold "
        f"{found['copies_held_by_two_runs']} "
        f"copies of it between them.\nWith a replay of 10,000, `collect` peaks at {peaks}.\n"
    )


def commands() -> str:
    return table(
        [
            {"what": what}
            | {size: f"{case['input']}: {case['seconds']:.1f} s" for size, case in sizes.items()}
            for what, sizes in stored("commands")["rows"].items()
        ]
    )


def scores() -> str:
    """In two halves, side by side."""
    runs = pd.read_csv(RESULTS / "algorithms.csv").groupby("settings", sort=False).score
    cells = [(name, with_spread(own.mean(), own.std())) for name, own in runs]
    half = (len(cells) + 1) // 2
    rows = [
        left + right for left, right in zip_longest(cells[:half], cells[half:], fillvalue=("", ""))
    ]
    return markdown(pd.DataFrame(rows, columns=["settings", "score"] * 2))


def ranking() -> str:
    runs = pd.read_csv(RESULTS / "algorithms.csv")
    correlations = (
        runs.select_dtypes("number").drop(columns="seed").corr("spearman").score.drop("score")
    )
    return table(
        [
            {
                "estimate": name,
                "policies": runs[name].count(),
                "rank correlation with the score": f"{value:.2f}",
            }
            for name, value in correlations.items()
        ]
    )


def values() -> str:
    columns = {
        "predicted_q": "predicted Q",
        "earned_return": "return earned",
        "greedy": "Q less its greedy target: at greedy actions",
        "others": "at others",
        "compounded": "the first, compounded",
    }
    return table(
        [
            {"learner": learner.replace("algo=", "").replace("algo.", "")}
            | {"score": number(row["score"], 0)}
            | {title: number(row[key], 2) for key, title in columns.items()}
            for learner, row in stored("values")["rows"].items()
        ]
    )


def tricks() -> str:
    ratios = stored("tricks")["time_without_over_with"]
    rows = [
        {"what": what, "in": place, "without it": f"{ratios[name]:.2f}×"}
        for name, (place, what) in speed_tables.TRICKS.items()
    ]
    return table(rows)


def collect_steps() -> str:
    return table(
        [
            {"policy": policy} | {part.replace("_", " "): cost for part, cost in costs.items()}
            for policy, costs in stored("collect_steps")["microseconds_a_step"].items()
        ]
    )


TABLES = {
    each.__name__: each
    for each in (scale, commands, scores, ranking, values, tricks, collect_steps)
}
TABLES |= score_tables.TABLES | speed_tables.TABLES


def filled(page: str) -> str:
    def remade(match: re.Match[str]) -> str:
        name, *arguments = shlex.split(match[1])
        return f"<!-- {match[1]} -->\n{TABLES[name](*arguments)}<!-- end -->"

    return re.sub(r"<!-- (?!end )([^\n]+) -->\n.*?<!-- end -->", remade, page, flags=re.DOTALL)


def draw(experiment: str, name: str) -> None:
    drawings = {each.name: each.draw for each in figures.drawings(score_tables.results(experiment))}
    image = figures.render(drawings[name], {"svg"})["svg"]
    (ROOT / "docs" / f"{experiment}.{name}.svg").write_bytes(image)


if __name__ == "__main__":
    for path in PAGES:
        page = filled(path.read_text(encoding="utf-8"))
        path.write_text(page, encoding="utf-8")
        for link in re.findall(r"[(/](\w+)\.([\w.-]+)\.svg\)", page):
            draw(*link)
