"""Names for datasets and for configurations: as short as they can be, and never shared."""

import json
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from offline_dqn.analysis.reading import Record
from offline_dqn.files import json_sha256

_DATA_KEYS = ("subset.fraction", "subset.pick", "subset.seed")


def configuration(record: Record) -> dict[str, Any]:
    """All that two runs must share, besides their data, to be seeds of one experiment."""
    own = {key: value for key, value in record.settings.items() if key != "seed"}
    if not _subset_is_method(record):
        own = {key: value for key, value in own.items() if key not in _DATA_KEYS}
    return own | {"code": json_sha256(record.plan["code"])[:6]}


class Part(NamedTuple):
    """How much of its dataset a run had, and how that was picked."""

    fraction: float = 1.0
    pick: str = ""
    seed: str = ""

    @property
    def name(self) -> str:
        return f"{self.pick} {100 * self.fraction:g}%{self.seed}" if self.pick else ""


def part(record: Record) -> Part:
    fraction, pick, seed = (record.settings[key] for key in _DATA_KEYS)
    if fraction == 1 or _subset_is_method(record):
        return Part()
    return Part(fraction, pick, f" seed {seed}" if seed and pick == "spread" else "")


def whole_dataset_labels(records: list[Record]) -> list[str]:
    """One name for each content hash, with part of the hash where two contents share a name."""
    names: dict[str, str] = {}
    for record in records:
        names.setdefault(record.plan["dataset_hash"], record.plan["dataset"])
    uses = Counter(names.values())
    unique = {key: name if uses[name] == 1 else f"{name} #{key[:6]}" for key, name in names.items()}
    return [unique[record.plan["dataset_hash"]] for record in records]


def configuration_labels(configurations: list[dict[str, Any]]) -> list[str]:
    """The algorithm, then each key that varies within it or sets it apart from most others."""
    distinct = {json.dumps(each, sort_keys=True): each for each in configurations}
    overall: dict[str, Counter[str]] = defaultdict(Counter)
    within: dict[tuple[str, str], set[str]] = defaultdict(set)
    keys_of: dict[str, set[str]] = defaultdict(set)
    for each in distinct.values():
        keys_of[each["algo.name"]] |= each.keys()
    for each in distinct.values():
        for key in keys_of[each["algo.name"]]:
            within[each["algo.name"], key].add(shown(each.get(key)))
            overall[key][shown(each.get(key))] += 1

    def tells_apart(each: dict[str, Any], key: str) -> bool:
        if len(within[each["algo.name"], key]) > 1:
            return True
        majority = 2 * overall[key][shown(each[key])] > overall[key].total()
        return not (majority or key == "code" or key.startswith("algo."))

    labels = {
        identity: " ".join(
            [each["algo.name"]]
            + [f"{key}={shown(each[key])}" for key in sorted(each) if tells_apart(each, key)]
        )
        for identity, each in distinct.items()
    }
    return [labels[json.dumps(each, sort_keys=True)] for each in configurations]


def shown(value: Any) -> str:
    """A value as it would be typed on the command line."""
    return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")


def _subset_is_method(record: Record) -> bool:
    """Cloning the best episodes is an algorithm for the whole dataset, not another dataset."""
    return record.settings["subset.pick"] == "best" and record.settings["subset.fraction"] < 1
