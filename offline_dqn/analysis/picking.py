"""Which rows a report has, in what order and under what names."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import pandas as pd

from offline_dqn.analysis import labels
from offline_dqn.analysis.labels import ALGORITHMS, shown
from offline_dqn.analysis.run_table import Entry
from offline_dqn.errors import UserError, unknown


def label_entries(entries: list[Entry], names: Mapping[str, str]) -> None:
    own = [entry for entry in entries if entry.record]
    configurations = [entry.configuration for entry in own]
    found = labels.labels(configurations, (entry.row["group"] for entry in own), names)
    for entry, label in zip(own, found, strict=True):
        entry.row["label"] = label
        entry.aliases.add(label)


def note_aliases(entries: list[Entry], found: Iterable[str]) -> None:
    for entry, label in zip(entries, found, strict=True):
        entry.aliases.add(label)


def matching(name: str, entries: list[Entry], key: str) -> list[int]:
    """The places of what `name` stands for: a label, an algorithm, or one with some settings."""
    places = [place for place, entry in enumerate(entries) if name in entry.aliases]
    if not places or any(name == entry.row["algo"] for entry in entries):
        places = [place for place, entry in enumerate(entries) if _answers_to(name, entry)]
    if not places:
        choices = {entry.row[column] for entry in entries for column in ("label", "algo")}
        choices -= {ALGORITHMS.get(choice) for choice in choices}
        raise unknown(key, name, choices)
    return places


def picked(
    entries: list[Entry], algos: Sequence[str], datasets: Sequence[str], where: Mapping[str, Any]
) -> list[Entry]:
    """The entries that pass every filter. Each notes its place in `algos` and `datasets`."""
    for place, name in reversed(list(enumerate(algos))):
        for each in matching(name, entries, "entry of algos"):
            entries[each].column = place
    for place, name in reversed(list(enumerate(datasets))):
        found = [entry for entry in entries if _is_dataset(name, entry.row)]
        if not found:
            raise unknown("entry of datasets", name, {entry.row["dataset"] for entry in entries})
        for entry in found:
            entry.line = place
    keys = {"seed", *(key for entry in entries for key in entry.settings)}
    wanted = {}
    for key, values in where.items():
        if not {key, f"algo.{key}"} & keys:
            raise unknown("key of where", key, keys)
        wanted[key] = values if isinstance(values, list | tuple) else [values]
    kept = [
        entry
        for entry in entries
        if (not algos or entry.column is not None)
        and (not datasets or entry.line is not None)
        and all(_passes(entry, key, values) for key, values in wanted.items())
    ]
    if not kept:
        raise UserError("no run passes all of algos, datasets and where; loosen one of them")
    return kept


def in_order(runs: pd.DataFrame, entries: list[Entry]) -> tuple[list[str], list[str]]:
    """The datasets and the labels: as the user listed them, and otherwise as a paper would."""
    usual = {algo: place for place, algo in enumerate(ALGORITHMS)} | {"cql": len(ALGORITHMS) + 1}

    def by_dataset(run: int) -> tuple[Any, ...]:
        row = entries[run].row
        return entries[run].line or 0, not entries[run].record, row["group"], row["dataset"]

    def by_label(run: int) -> tuple[Any, ...]:
        entry, algo = entries[run], entries[run].row["algo"]
        name = labels.naturally(entry.row["label"])
        return entry.column or 0, not entry.record, usual.get(algo, len(usual)), algo, name

    datasets = sorted(runs.drop_duplicates("dataset").index, key=by_dataset)
    names = sorted(runs.drop_duplicates("label").index, key=by_label)
    return runs.dataset[datasets].tolist(), runs.label[names].tolist()


def algorithm_names(names: Mapping[str, str], entries: list[Entry]) -> dict[str, str]:
    """Those of `names` that rename a whole algorithm, by its own name."""
    algos = {entry.row["algo"] for entry in entries if entry.record}
    return {algo: new for old, new in names.items() for algo in algos if _is_algo(old, algo)}


def renamed(runs: pd.DataFrame, entries: list[Entry], names: Mapping[str, str]) -> pd.DataFrame:
    """`runs` with the rest of `names`: those for one label or one dataset."""
    changed = runs.copy()
    for old, new in names.items():
        if algorithm_names({old: new}, entries):
            continue
        if (hits := runs.dataset.str.casefold() == old.casefold()).any():
            changed.loc[hits, "dataset"] = new
            changed.loc[runs.whole_dataset.str.casefold() == old.casefold(), "whole_dataset"] = new
            continue
        found = runs.iloc[matching(old, entries, "key of names")]
        meant = set(found.label[found.reported]) or set(found.label)
        if len(meant) > 1:
            raise UserError(f"names: {old!r} could be {labels.listed(sorted(meant))}; name one")
        hits = runs.label.isin(meant)
        outside = (runs.source[hits] != "").any()
        changed.loc[hits, "label"] = f"{new} (outside)" if outside else new
    for column, before in (("dataset", runs.dataset), ("label", runs.label + "\0" + runs.algo)):
        shared = before.groupby(changed[column]).nunique()
        if names and shared.max() > 1:
            raise UserError(f"names would give two rows the name {shared.idxmax()!r}; change one")
    return changed


def _answers_to(name: str, entry: Entry) -> bool:
    row = entry.row
    known = {each.casefold() for each in (*entry.aliases, row["label"], row["configuration"])}
    if name.casefold() in known or _is_algo(name, row["algo"]):
        return True
    algo, *words = name.split() or [""]
    pairs = [word.partition("=") for word in words]
    return _is_algo(algo, row["algo"]) and all(
        _equal(_setting(entry, key), value) for key, _, value in pairs
    )


def _is_algo(name: str, algo: str) -> bool:
    return name.casefold() in (algo.casefold(), ALGORITHMS.get(algo, algo).casefold())


def _is_dataset(name: str, row: dict[str, Any]) -> bool:
    dataset, name = row["dataset"].casefold(), name.casefold()
    patterns = (name, f"{name}-v[0-9]")
    return name in (dataset, row["game"].casefold()) or any(
        fnmatchcase(dataset, p) for p in patterns
    )


def _setting(entry: Entry, key: str) -> Any:
    if key == "seed":
        return entry.row["seed"]
    return entry.settings.get(key, entry.settings.get(f"algo.{key}"))


def _passes(entry: Entry, key: str, values: Sequence[Any]) -> bool:
    """A run that lacks the setting passes, as DQN does for CQL's alpha."""
    value = _setting(entry, key)
    return value is None or any(_equal(value, each) for each in values)


def _equal(value: Any, typed: Any) -> bool:
    try:
        return float(value) == float(typed)
    except (TypeError, ValueError):
        return value is not None and shown(value) == shown(typed)
