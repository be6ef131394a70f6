"""Scores from elsewhere: a CSV file with a row for each run, or for a published mean."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from offline_dqn.analysis import spreadsheet
from offline_dqn.analysis.labels import ALGORITHMS, counted, listed
from offline_dqn.analysis.run_table import Entry
from offline_dqn.analysis.spreadsheet import Line
from offline_dqn.envs.games import normalized_score
from offline_dqn.errors import UserError, blaming

_REQUIRED = ("dataset", "algo", "score")
_ALIASES = {"algorithm": "algo", "method": "algo", "mean": "score", "mean_score": "score"}
_ALIASES |= {"data_set": "dataset", "score_std": "std", "sd": "std"}
_NO_SCORE = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
_OF_THE_DATASET = ["dataset", "game", "group", "data_kind", "dataset_hash", "whole_dataset"]
_OF_THE_DATASET += ["transitions", "behaviour_score", "online_score", "subset_fraction"]


def outside_entries(paths: Sequence[Path], own: list[Entry]) -> tuple[list[Entry], list[str]]:
    """An entry for each score that is not one of `own`, and notes on the lines that gave none."""
    datasets = {_key(entry.row["dataset"]): entry.row for entry in own}
    ours = {entry.row["dataset"] for entry in own}
    run_ids = {
        (entry.row["run_id"], entry.row["game"]) for entry in own if entry.row["score"] is not None
    }
    entries, notes = [], []
    for path in dict.fromkeys(paths):
        alike = [other for other in set(paths) if other.name == path.name]
        source = path.name if len(alike) == 1 else f"{path.parent.name}/{path.name}"
        mark = "outside" if len(set(paths)) == 1 else f"outside: {source}"
        skipped: dict[str, list[int]] = {}
        with blaming(path):
            for row in _rows(path, datasets, run_ids, skipped):
                row |= {"label": f"{row['label']} ({mark})", "source": source, "status": "outside"}
                row["configuration"] = row["label"]
                entries.append(Entry(row, {"algo.name": row["algo"]}))
        for cause, lines in skipped.items():
            notes.append(
                f"{source}: left out {counted(len(lines), 'line')} {cause}, from line {lines[0]}."
            )
    if own and (new := {entry.row["dataset"] for entry in entries} - ours):
        notes.append(f"No run used {listed(sorted(new))}, so those outside scores stand alone.")
    return entries, notes


def _rows(
    path: Path,
    datasets: dict[str, dict[str, Any]],
    run_ids: set[tuple[str, str]],
    skipped: dict[str, list[int]],
) -> Iterator[dict[str, Any]]:
    lines, separator = spreadsheet.read_lines(path, _REQUIRED, _ALIASES)
    scored: list[Line] = []
    for line, cells in lines:
        cells["score"], _, spread = map(
            str.strip, cells["score"].replace("+/-", "±").partition("±")
        )
        cells["std"] = spread or cells.get("std", "")
        if cells["score"].casefold() in _NO_SCORE:
            skipped.setdefault("with no score", []).append(line)
        elif cells.get("reported", "").casefold() in ("false", "0"):
            skipped.setdefault("that its own report did not count", []).append(line)
        else:
            scored.append((line, cells))
    if not scored:
        raise UserError("it holds no scores")
    mark = spreadsheet.decimal_mark({line: cells["score"] for line, cells in scored}, separator)

    seen: dict[tuple[str, str], dict[int | None, tuple[int, float]]] = {}
    spellings: dict[str, str] = {}
    for line, cells in scored:
        row = _row(line, cells, mark, datasets)
        row["label"] = spellings.setdefault(_key(row["label"]), row["label"])
        seeds = seen.setdefault((row["dataset"], row["label"]), {})
        first, score = seeds.setdefault(row["seed"], (line, row["score"]))
        subject = f"{row['label']} on {row['dataset']}"
        if score != row["score"]:
            raise UserError(
                f"lines {first} and {line} both give {subject}; each run needs its own seed"
            )
        if None in seeds and len(seeds) > 1:
            raise UserError(
                f"line {line}: {subject} has both a mean and single runs; keep one kind"
            )
        if first != line or (row["run_id"], row["game"]) in run_ids:
            skipped.setdefault("whose run is counted already", []).append(line)
            continue
        if row["run_id"]:
            run_ids.add((row["run_id"], row["game"]))
        yield row


def _row(
    line: int, cells: dict[str, str], mark: str, datasets: dict[str, dict[str, Any]]
) -> dict[str, Any]:
    def text(column: str) -> str:
        """Less the quote that keeps a spreadsheet from taking it for a formula."""
        cell = unicodedata.normalize("NFC", cells.get(column, ""))
        return " ".join(re.sub(r"^'(?=[=+@-])|[\x00-\x1f]", " ", cell).split())

    def number(column: str) -> float | None:
        return spreadsheet.number(text(column), mark)

    for column in ("dataset", "algo"):
        if not text(column):
            raise UserError(f"line {line} has a score but no {column}")
    seed, score = number("seed"), number("score")
    if text("seed").casefold() not in _NO_SCORE and not (
        seed is not None and seed.is_integer() and abs(seed) < 2**63
    ):
        raise UserError(f"line {line}: seed {text('seed')!r} is not a whole number")
    if score is None or not math.isfinite(score):
        raise UserError(f"line {line}: {text('score')!r} is not a number")
    algo = re.sub(r"[\s_-]", "", _key(text("algo")))
    algo = algo if algo in ALGORITHMS else text("algo")
    name = text("dataset")
    game = text("game").casefold().replace(" ", "_") or re.split(r"[\s-]", name.casefold())[0]
    facts = {"game": game, "group": text("group") or name, "dataset_hash": text("dataset_hash")}
    dataset = _dataset(name, facts | {"behaviour_score": number("behaviour_score")}, datasets)
    label = text("label") if "run_id" in cells else ""  # only our results.csv means ours by it
    label = re.sub(r"\(outside.*\)$", lambda _: f"from {text('source')}", label)
    return {key: dataset.get(key) for key in _OF_THE_DATASET} | {
        "algo": algo,
        "label": label or ALGORITHMS.get(algo, algo),
        "seed": None if seed is None else int(seed),
        "score": score,
        "normalized_score": normalized_score(dataset["game"], score),
        "published_std": number("std") or number("published_std") if seed is None else None,
        "run_id": text("run_id") or None,
    }


def _key(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _dataset(name: str, facts: dict[str, Any], known: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The known dataset of this name, which may lack its version; or a new one."""
    key = _key(name)
    versions = [row for other, row in known.items() if re.sub(r"-v\d+\b", "", other) == key]
    found = known.get(key) or (versions[0] if len(versions) == 1 else None)
    theirs = facts["dataset_hash"]
    if found and theirs and found["dataset_hash"] not in ("", theirs):
        name, found = f"{name} #{theirs[:6]}", None
    return found or known.setdefault(_key(name), facts | {"dataset": name, "whole_dataset": name})
