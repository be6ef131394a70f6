"""Names for configurations: as short as they can be, and never shared on one kind of data."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Configuration = dict[str, Any]
"""By dotted key, all that two runs on one dataset must share to be seeds of one experiment."""

ALGORITHMS = {"dqn": "DQN", "qrdqn": "QR-DQN", "rem": "REM", "rainbow": "Rainbow", "bc": "BC"}
ALGORITHMS |= {"dt": "DT", "bcq": "BCQ", "crr": "CRR", "iql": "IQL", "calql": "Cal-QL"}
ALGORITHMS |= {"cql": "CQL"}
"""As papers write them, in the order of a table's columns."""
ALWAYS_SHOWN = ("games", "online.steps", "subset.pick", "subset.fraction", "eval.target_return")
"""A run that has one of these is not what its algorithm's name alone would suggest."""
HASHES = ("code", "all_data")


def labels(
    configurations: Sequence[Configuration], groups: Iterable[str], names: Mapping[str, str]
) -> list[str]:
    """The algorithm's name, then the keys that vary within it on some group of datasets."""
    families: dict[tuple[str, str], dict[str, Configuration]] = defaultdict(dict)
    for each, group in zip(configurations, groups, strict=True):
        families[each["algo.name"], group][_identity(each)] = each
    keys_of: dict[str, set[str]] = defaultdict(lambda: {*ALWAYS_SHOWN, "eval.epsilon"})
    for (algo, _), family in families.items():
        keys_of[algo] |= _telling_keys(list(family.values()))

    epsilons = Counter(each.get("eval.epsilon") for each in configurations)

    def label(each: Configuration) -> str:
        algo: str = each["algo.name"]
        keys = sorted(keys_of[algo] & each.keys())
        if each.get("eval.epsilon") == max(epsilons, key=epsilons.__getitem__):
            keys = [key for key in keys if key != "eval.epsilon"]  # rescoring renames no other
        words = [f"{key.removeprefix('algo.')}={shown(each[key])}" for key in keys]
        usual = ALGORITHMS.get(algo, algo)  # a user's own algorithm may have taken that name
        return " ".join([names.get(algo) or (algo if usual in keys_of else usual), *words])

    return list(map(label, configurations))


def _telling_keys(family: list[Configuration]) -> set[str]:
    """Keys that merely come with another, as `quantiles` does with its head, come last."""
    values: dict[str, list[str]] = defaultdict(list)
    for each in family:
        for key, value in each.items():
            values[key].append(shown(value))
    varied = {key for key, found in values.items() if len(set(found)) > 1} - set(HASHES)
    switched = {
        key for key, found in values.items() if len(found) < len(family) and "true" in found
    }
    keys = varied | (switched - {"centre_small"}) | set(ALWAYS_SHOWN)

    def distinct(some: set[str]) -> int:
        return len({_identity({key: each.get(key) for key in some}) for each in family})

    for key in [*sorted(values.keys() - keys - set(HASHES)), *HASHES]:
        if distinct(keys) == len(family):
            break
        if distinct(keys | {key}) > distinct(keys):
            keys.add(key)
    return keys


def descriptions(configurations: Sequence[Configuration]) -> list[str]:
    """The algorithm, then each key that varies within it or sets it apart from most others."""
    distinct = {_identity(each): each for each in configurations}
    overall: dict[str, Counter[str]] = defaultdict(Counter)
    within: dict[tuple[str, str], set[str]] = defaultdict(set)
    keys_of: dict[str, set[str]] = defaultdict(set)
    for each in distinct.values():
        keys_of[each["algo.name"]] |= each.keys()
    for each in distinct.values():
        for key in keys_of[each["algo.name"]]:
            within[each["algo.name"], key].add(shown(each.get(key)))
            overall[key][shown(each.get(key))] += 1

    def tells_apart(each: Configuration, key: str) -> bool:
        if len(within[each["algo.name"], key]) > 1:
            return True
        majority = 2 * overall[key][shown(each[key])] > overall[key].total()
        return not (majority or key in HASHES or key.startswith("algo."))

    described = {
        identity: " ".join(
            [each["algo.name"]]
            + [f"{key}={shown(each[key])}" for key in sorted(each) if tells_apart(each, key)]
        )
        for identity, each in distinct.items()
    }
    return [described[_identity(each)] for each in configurations]


def shown(value: Any) -> str:
    """A value as it would be typed on the command line."""
    return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")


def rank(value: Any) -> tuple[int, float, str]:
    """For sorting a setting's values: none first, then numbers by size, then names."""
    if isinstance(value, int | float):
        return 1, value, ""
    return 2 * (value is not None), 0, shown(value)


def naturally(label: str) -> list[tuple[int, float, str]]:
    """For sorting labels, so that n_step=3 comes before n_step=10."""
    words = label.replace("=", " ").split()
    return [rank(float(w) if re.fullmatch(r"\d+(\.\d+)?(e-?\d+)?", w) else w) for w in words]


def listed(names: Iterable[Any]) -> str:
    """As in a sentence: a, b and c."""
    *most, last = map(str, names)
    return f"{', '.join(most)} and {last}" if most else last


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def _identity(configuration: Configuration) -> str:
    return json.dumps({key: shown(value) for key, value in configuration.items()}, sort_keys=True)
