"""From run records to one table, with a row for each game of each run."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Annotated, Any, NamedTuple

import pandas as pd
from pydantic import Field, TypeAdapter, ValidationError

from offline_dqn.analysis import labels
from offline_dqn.analysis.labels import Configuration
from offline_dqn.envs.games import normalized_score
from offline_dqn.envs.protocol import Protocol
from offline_dqn.errors import UserError, blaming
from offline_dqn.files import json_sha256
from offline_dqn.runs.reading import Record, Task
from offline_dqn.runs.tables import PLAYED, Row

ESTIMATES = ["holdout_agreement", "holdout_td_error", "holdout_loss"]
ESTIMATES += ["fqe_value_at_starts", "fqe_value_over_logged_states"]
"""What is known of a policy without playing it."""
COLUMNS = {
    **dict.fromkeys(["dataset", "game", "algo", "label"], object),
    **dict.fromkeys(["seed", "updates"], "Int64"),
    **dict.fromkeys(["score", "normalized_score", "best_checkpoint_score"], float),
    **{"status": object, "note": object, "transitions": "Int64"},
    **{"behaviour_score": float, "online_score": float, "data_kind": object, "group": object},
    **{"updates_per_second": float, "weights_sha256": object, "dataset_hash": object},
    **{"run_id": object, "folder": object, "configuration": object, "reported": bool},
    **{"whole_dataset": object, "subset_fraction": float, "subset_pick": object},
    **{"episodes": "Int64", "epsilon": float, "games": "Int64", "online_steps": "Int64"},
    **dict.fromkeys([*ESTIMATES, "chosen_checkpoint_score", "published_std"], float),
    "source": object,
}
"""Those of `results.csv`. `source` is empty for a run, and names the file of an outside score."""
_TAKEN = ("run", "episodes", "dataset", "label", "finished", "switch", *ESTIMATES[3:])
"""Columns that curves have of their own. A user's metric of such a name gets a prefix."""
_SHAPES = TypeAdapter(
    tuple[Task, dict[str, list[int]], dict[str, Any], list[Annotated[int, Field(ge=0, lt=2**63)]]]
)


@dataclass
class Entry:
    """One row of the table, and what it came from. An outside score has no record or task."""

    row: dict[str, Any]
    configuration: Configuration
    record: Record | None = None
    task: Task | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    """All that were recorded, with an effect or not."""
    aliases: set[str] = field(default_factory=set)
    """Each label that it has had: filtering shortens labels."""
    line: int | None = None
    column: int | None = None
    """Its places in the user's `datasets` and `algos`."""


class _Part(NamedTuple):
    """How much of its dataset a run had, and how that was picked."""

    name: str = ""
    fraction: float = 1.0
    pick: str = ""
    keys: tuple[str, ...] = ("subset.fraction",)
    """The settings that `name` stands for."""


def entries_of(records: list[Record]) -> tuple[list[Entry], list[str]]:
    """The entries, and why each other record has none."""
    entries: list[Entry] = []
    unreadable = [record.note for record in records if record.status == "unreadable"]
    for record in records:
        if record.status != "unreadable":
            try:
                with blaming(record.folder.path):
                    own = [_entry(record, task) for task in record.tasks]
                    others = [_entry(r, t) for r in record.rescored for t in r.tasks]
                entries += own + [entry for entry in others if entry.row["score"] is not None]
            except UserError as error:
                unreadable.append(str(error))
    _name_datasets(entries)
    described = labels.descriptions([entry.configuration for entry in entries])
    for entry, description in zip(entries, described, strict=True):
        entry.row["configuration"] = description
    return _without_repeats(entries), unreadable


def as_table(entries: list[Entry]) -> pd.DataFrame:
    table = pd.DataFrame([entry.row for entry in entries], columns=list(COLUMNS), dtype=object)
    table["reported"] = table.score.notna()
    text = ["note", "subset_pick", "source"]
    table[text] = table[text].fillna("")
    return table.astype(COLUMNS)


def episodes_of(entries: list[Entry]) -> pd.DataFrame:
    """Every evaluation episode. `run` is the entry's place in the list."""
    return _stacked(entries, "episodes", PLAYED)


def curves_of(entries: list[Entry], episodes: pd.DataFrame) -> pd.DataFrame:
    """Training's metrics, the scores and the estimates of each run, by `updates`."""
    groups = episodes.groupby(["run", "updates"])
    scores = groups[list(PLAYED)].mean().assign(episodes=groups.size())
    finals = {
        (run, entry.record.final_updates): entry.row["score"]
        for run, entry in enumerate(entries)
        if entry.record and entry.row["score"] is not None
    }
    if finals:
        stated = pd.Series(finals, name="score").rename_axis(["run", "updates"]).to_frame()
        scores = stated.combine_first(scores)
    metrics, estimates = (
        _stacked(entries, name).drop_duplicates(["run", "updates"], keep="last")
        for name in ("metrics", "estimates")
    )
    tables = [metrics, scores.reset_index(), estimates.filter(regex="^(run|updates|fqe_value.*)$")]
    indexed = [each.set_index(["run", "updates"]) for each in tables]
    return pd.concat(indexed, axis=1).astype(float).sort_index().reset_index()


def with_checkpoints(runs: pd.DataFrame, curves: pd.DataFrame) -> pd.DataFrame:
    """`runs`, with the best score along the way and the final policy's estimates."""
    last = curves.drop_duplicates("run", keep="last").set_index("run").reindex(runs.index)
    finished = runs.status.isin(["finished", "not evaluated"])
    return runs.assign(
        best_checkpoint_score=curves.groupby("run").score.max().reindex(runs.index)[runs.reported],
        **{name: last[name][finished] for name in ESTIMATES if name in last},
    )


def _entry(record: Record, task: Task) -> Entry:
    settings, part = record.settings, _part(record)
    score, episodes = _final_score(record, task.game)
    configuration = {
        key: value
        for key, value in settings.items()
        if key not in ("seed", *part.keys) and value is not None
    }
    configuration |= {f"eval.{name}": value for name, value in record.conditions.items()}
    configuration["code"] = json_sha256(record.plan["code"])[:6]
    if len(record.tasks) > 1:
        hashes = sorted(each.dataset_hash for each in record.tasks)
        configuration |= {"games": len(hashes), "all_data": json_sha256(hashes)[:6]}
    data = task.subset if part.name else task.whole
    row = {
        "dataset": part.name and f" ({part.name})",  # its name goes in front once all are known
        "game": str(task.game),
        "algo": str(settings["algo.name"]),
        "seed": int(settings["seed"]),
        "updates": int(settings["updates"]),
        "score": score,
        "normalized_score": None if score is None else normalized_score(task.game, score),
        "status": "not evaluated" if record.result and score is None else record.status,
        "note": record.note or (score is None and task.cannot_score) or "",
        "transitions": int(data["transitions"]),
        "behaviour_score": _number(data["behaviour_score"]),
        "online_score": _number(task.online_score),
        "data_kind": task.data_kind,
        "group": _group(task, part),
        "updates_per_second": _number(record.result.get("updates_per_second")),
        "weights_sha256": record.result.get("weights_sha256"),
        "dataset_hash": str(task.dataset_hash),
        "run_id": str(record.plan["run_id"]),
        "folder": str(record.folder.path),
        "whole_dataset": str(task.dataset),
        "subset_fraction": part.fraction,
        "subset_pick": part.pick,
        "episodes": episodes,
        "epsilon": _number(record.conditions.get("epsilon")),
        "games": len(record.tasks),
        "online_steps": int(settings.get("online.steps") or 0),
    }
    _check_shapes(record, task, row)
    everything = {key: value for key, value in record.all_settings.items() if key != "seed"}
    return Entry(row, configuration, record, task, everything | configuration)


def _check_shapes(record: Record, task: Task, row: Row) -> None:
    """Now, while a fault can be pinned on one run and does not sink the report."""
    counts = [row[name] for name in ("seed", "updates", "transitions", "online_steps")]
    counts += [each["updates"] for each in (*record.metrics, *record.episodes, *record.estimates)]
    try:
        _SHAPES.validate_python((tuple(task), record.trials, record.inputs, counts))
    except ValidationError as error:
        fault = error.errors()[0]
        raise UserError(f"it holds {fault['input']!r}, but {fault['msg'].lower()}") from None


def _final_score(record: Record, game: str) -> tuple[float | None, int | None]:
    """The mean of all stored episodes, and their number, unless `result.json` contradicts them."""
    played = record.final_scores(game)
    stated, its_episodes = record.result.get("score"), record.result.get("episode_scores") or []
    if stated is not None and len(record.tasks) == 1:
        backed = its_episodes and not Counter(its_episodes) - Counter(played)
        if not (backed and math.isclose(stated, fmean(its_episodes), abs_tol=1e-6)):
            return _number(stated), len(its_episodes) or None
    return (_number(fmean(played)), len(played)) if played else (None, None)


def _number(value: Any) -> float | None:
    if value is not None and not math.isfinite(value):
        raise UserError(f"it holds {value} where a number should be")
    return None if value is None else float(value)


def _part(record: Record) -> _Part:
    settings = record.settings
    fraction, pick = settings["subset.fraction"], settings.get("subset.pick", "")
    if chosen := settings.get("subset.episodes"):
        own = ("subset.episodes",) + ("subset.fraction",) * (fraction == 1)
        return _Part(f"episodes #{chosen[:6]}", math.nan, "", own)
    if fraction == 1:
        return _Part()
    if pick == "best":  # cloning the best episodes is an algorithm for the whole dataset
        return _Part(keys=())
    keys, seed = ("subset.fraction", "subset.pick"), settings.get("subset.seed")
    if pick != "spread":
        return _Part(f"{pick} {100 * fraction:g}%", fraction, pick, keys)
    suffix = f" seed {seed}" if seed else ""
    return _Part(
        f"{pick} {100 * fraction:g}%{suffix}", fraction, pick + suffix, (*keys, "subset.seed")
    )


def _group(task: Task, part: _Part) -> str:
    """Datasets are aggregated only if they are of one kind, part and protocol."""
    kind = f"{task.data_kind} data"
    if task.data_kind in ("imported", "mixture", None):  # it could be replay or expert
        kind = f"{task.dataset} #{task.dataset_hash[:6]}"
    if "game" not in task.protocol:
        return ", ".join(filter(None, [kind, part.name, task.game]))
    unusual = [
        f"{key}={json.dumps(value)}"
        for key, value in task.protocol.items()
        if key != "game" and value != Protocol.model_fields[key].default
    ]
    return ", ".join(filter(None, [kind, part.name, *unusual]))


def _name_datasets(entries: list[Entry]) -> None:
    """One name for each content, with part of its hash where two contents share a name."""
    first: dict[str, dict[str, Any]] = {}
    for entry in entries:
        first.setdefault(entry.row["dataset_hash"], entry.row.copy())
    uses = Counter(row["whole_dataset"] for row in first.values())
    groups: dict[str, str] = {}
    for row in (entry.row for entry in entries):
        name = first[row["dataset_hash"]]["whole_dataset"]
        row["whole_dataset"] = name if uses[name] == 1 else f"{name} #{row['dataset_hash'][:6]}"
        row["dataset"] = row["whole_dataset"] + row["dataset"]
        row["group"] = groups.setdefault(row["dataset"], row["group"])


def _without_repeats(entries: list[Entry]) -> list[Entry]:
    """Of runs with one dataset, configuration and seed, the most complete counts.

    A mere copy of its folder goes. Another run that repeats it stays, with no score.
    """
    counted: dict[tuple[Any, ...], dict[str, Any]] = {}
    seen, copies = set(), set()
    for entry in sorted(entries, key=_completeness, reverse=True):
        row = entry.row
        key = (row["dataset"], row["configuration"], row["seed"])
        if (key, row["run_id"]) in seen:
            copies.add(id(entry))
        elif (first := counted.setdefault(key, row)) is not row:
            row |= {"status": "duplicate", "note": f"it repeats {first['run_id']}"}
            row |= {"score": None, "normalized_score": None}
        seen.add((key, row["run_id"]))
    return [entry for entry in entries if id(entry) not in copies]


def _completeness(entry: Entry) -> tuple[bool, bool, int, int]:
    assert entry.record
    scored, finished = entry.row["score"] is not None, bool(entry.record.result)
    return scored, finished, entry.row["episodes"] or 0, len(entry.record.metrics)


def _stacked(entries: list[Entry], name: str, columns: Sequence[str] = ()) -> pd.DataFrame:
    """The rows of each record's table of this name; of those that name a game, the entry's own."""
    renamed = {column: f"metric_{column}" for column in _TAKEN if name == "metrics"}
    rows = [
        {"run": run} | {renamed.get(column, column): value for column, value in row.items()}
        for run, entry in enumerate(entries)
        if entry.record and entry.row["status"] != "duplicate"
        for row in getattr(entry.record, name)
        if row.get("game", entry.row["game"]) == entry.row["game"]
    ]
    table = pd.DataFrame(rows, columns=None if rows else ["run", "updates"])
    table = table.assign(**{column: math.nan for column in columns if column not in table})
    return table.astype({"run": int, "updates": int})
