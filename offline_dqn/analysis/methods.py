"""The methods section: what a reader needs to judge the runs, and to repeat them."""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import pandas as pd

from offline_dqn.analysis.labels import HASHES, counted, listed, rank, shown
from offline_dqn.analysis.results import Results
from offline_dqn.analysis.run_table import Entry
from offline_dqn.analysis.tables import between, number
from offline_dqn.schema import flattened

_EVALUATION = ("eval.episodes", "eval.points", "eval.interim_episodes")
_PATHS = ("dataset", "algo.source")
_NOT_KEYS = ("subset.episodes", "extended_from")
"""Part of a run's identity that no single command states."""
_Command = dict[str, tuple[str, ...]]
"""The values that each key is swept over."""


class Methods(NamedTuple):
    paragraphs: dict[str, str]
    own_settings: pd.DataFrame
    """The settings that are not shared, for each label."""
    commands: list[str]


def methods(results: Results) -> Methods:
    runs = results.runs
    described = runs.reported | (runs.status == "not evaluated")
    runs = runs[(runs.source == "") & (described if described.any() else True)]
    entries = [results.entries[run] for run in runs.index]
    if not entries:
        return Methods({}, pd.DataFrame(), [])
    shared, own = _settings(runs, entries, results.labels)
    paragraphs = {
        "Shared settings": f"{shared}." if shared else "",
        "Protocol": _by_dataset(runs, entries, _protocol),
        "Evaluation": _evaluation(runs, results),
        "Tuning budget": _tuning(results),
        "Data": _by_dataset(runs, entries, _data),
        "Versions and machines": _machines(entries),
    }
    commands, unrepeatable = _commands(entries)
    if unrepeatable:
        paragraphs["Not in the commands below"] = (
            f"{counted(unrepeatable, 'run')} extended under a decaying rate, or on episodes that "
            "were chosen in Python."
        )
    return Methods({title: text for title, text in paragraphs.items() if text}, own, commands)


def _settings(
    runs: pd.DataFrame, entries: list[Entry], order: list[str]
) -> tuple[str, pd.DataFrame]:
    values: dict[str, dict[str, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
    for label, entry in zip(runs.label, entries, strict=True):
        for key, value in entry.configuration.items():
            if key not in (*HASHES, "algo.name"):
                values[key][label][shown(value)] = value
    labels = [label for label in order if label in set(runs.label)]
    shared, own = [], {}
    for key, by_label in sorted(values.items()):
        texts = {
            label: ", ".join(map(shown, sorted(each.values(), key=rank)))
            for label, each in by_label.items()
        }
        if len(set(texts.values())) == 1 and len(texts) == len(labels):
            shared.append(f"{key}={texts[labels[0]].replace(', ', ' or ')}")
        else:
            own[key] = texts
    table = pd.DataFrame(own, index=labels).fillna("–")
    if len(labels) < len(own):
        return ", ".join(shared), table.T.reset_index(names="setting", allow_duplicates=True)
    return ", ".join(shared), table.reset_index(names="algorithm") if own else pd.DataFrame()


def _by_dataset(runs: pd.DataFrame, entries: list[Entry], describe: Callable[[Entry], str]) -> str:
    """One sentence for all the datasets that get the same description."""
    alike: dict[str, dict[str, None]] = defaultdict(dict)
    for dataset, entry in zip(runs.dataset, entries, strict=True):
        alike[describe(entry)][dataset] = None
    if len(alike) == 1 and runs.dataset.nunique() > 1:
        return f"Every dataset: {next(iter(alike))}."
    return " ".join(f"{listed(sorted(names))}: {text}." for text, names in alike.items())


def _protocol(entry: Entry) -> str:
    assert entry.task
    protocol = entry.task.protocol
    keys = ", ".join(
        f"{key}={shown(value)}" for key, value in flattened(protocol).items() if key != "game"
    )
    if "game" not in protocol:
        return f"{keys}; rewards are not clipped"
    sticky = "sticky actions" if protocol.get("repeat_action_probability") else "no sticky actions"
    return f"{sticky} ({keys}); learners see rewards clipped to ±1, and scores are raw"


def _data(entry: Entry) -> str:
    assert entry.task
    facts = [f"{entry.row['transitions']:,} transitions of {entry.task.data_kind} data"]
    if entry.row["online_score"] is not None:
        facts[0] += f", whose agent ended at {number(entry.row['online_score'])}"
    facts += entry.task.caveats
    return "; ".join(filter(None, [*facts, entry.task.cannot_score]))


def _evaluation(runs: pd.DataFrame, results: Results) -> str:
    scored = runs.dropna(subset="episodes")
    if scored.empty:
        return "No final policy was played." if runs.score.isna().all() else ""
    episodes = _span(scored.episodes)
    epsilons = " or ".join(f"{each:g}" for each in sorted(set(scored.epsilon.dropna())))
    episodes += " episode" if episodes == "1" else " episodes"
    text = f"A run's score is the mean of {episodes} of its final policy, at ε = {epsilons}."
    curves = results.curves[results.curves.run.isin(scored.index)].dropna(subset="score")
    earlier = curves.episodes[curves.duplicated("run", keep="last")].dropna()
    if len(earlier):
        text += f" Each earlier point of a curve has {_span(earlier)}."
    return text


def _tuning(results: Results) -> str:
    budgets = results.budgets[results.budgets.algo.isin(results.runs.algo)]
    parts = []
    for algo, own in budgets.groupby("algo", sort=False):
        part = f"{results.name_of(algo)} {_span(own.settings_tried)}"
        if (trials := own.search_trials[own.search_trials > 0]).size:
            part += f" (in {_span(trials)} search trials)"
        parts.append(part)
    text = f"Settings tried on a dataset, among the runs given to this report: {listed(parts)}."
    if results.tuning_seeds:
        seeds = f"seed{'s' * (len(results.tuning_seeds) > 1)} {listed(results.tuning_seeds)}"
        text += f" They were chosen by {results.choose_by or 'score'} on {seeds}"
        text += "; only other seeds are reported."
    elif results.choose_by:
        text += f" They were chosen by {results.choose_by}, without the emulator."
    return text


def _span(counts: pd.Series) -> str:
    return between(counts.min(), counts.max())


def _machines(entries: list[Entry]) -> str:
    runs: dict[str, set[str]] = defaultdict(set)
    for entry in entries:
        assert entry.record
        result = entry.record.result
        facts = {"offline_dqn": result.get("version"), "precision": result.get("precision")}
        for section in ("versions", "machine"):
            facts |= result[section] if isinstance(result.get(section), dict) else {}
        if text := ", ".join(f"{key} {value}" for key, value in facts.items() if value):
            runs[text].add(entry.row["run_id"])
    return " ".join(f"{counted(len(ids), 'run')}: {text}." for text, ids in runs.items())


def _commands(entries: list[Entry]) -> tuple[list[str], int]:
    """Sweeps that hold exactly these runs, with every setting, since defaults may change."""
    # A run's first entry has its own evaluation; any later one is another game, or a rescoring.
    records = {entry.row["run_id"]: entry for entry in entries[::-1]}.values()
    commands = [
        _command(entry)
        for entry in reversed(records)
        if not entry.settings.keys() & _NOT_KEYS and "episodes #" not in entry.row["dataset"]
    ]
    unrepeatable = len(records) - len(commands)
    for key in dict.fromkeys(["seed", *(key for command in commands for key in command)]):
        commands = list(_merged(commands, key))
    lines = []
    for command in commands:
        sweeps = ["-m"] * any(len(values) > 1 for values in command.values())
        words = [f"{key}={','.join(values)}" for key, values in command.items()]
        lines.append(shlex.join(["python", "-m", "offline_dqn.train", *sweeps, *words]))
    return lines, unrepeatable


def _command(entry: Entry) -> _Command:
    record = entry.record
    assert record
    inputs = record.inputs
    datasets = inputs.get("dataset") or [
        name for task in record.tasks for name in task.dataset.split("+")
    ]
    values = {"dataset": datasets if len(datasets) > 1 else datasets[0], "algo": entry.row["algo"]}
    values |= {"seed": entry.row["seed"]} | record.settings
    values |= {"precision": record.all_settings.get("precision", "float32")}
    if entry.row["algo"] == "rainbow":  # `settings` leaves out noisy=false, and the preset has true
        values.setdefault("noisy", False)
    values |= {key: record.all_settings[key] for key in _EVALUATION if key in record.all_settings}
    values |= {f"eval.{key}": value for key, value in record.conditions.items()}
    values |= {key: value for key, value in inputs.items() if key != "dataset"}
    if entry.row["episodes"]:
        values["eval.episodes"] = entry.row["episodes"]
    if "algo.source" in values:  # the user's YAML file only holds the keys that follow
        values["algo"] = "dqn"
        values = {"++" * key.startswith("algo.") + key: value for key, value in values.items()}
    else:
        del values["algo.name"]
    return {key: (_typed(value, key.endswith(_PATHS)),) for key, value in values.items()}


def _typed(value: Any, is_path: bool) -> str:
    """In Hydra's grammar, except for paths, which our commands take as they are typed."""
    if isinstance(value, list):
        return f"[{','.join(_typed(each, is_path) for each in value)}]"
    is_bare = is_path or re.fullmatch(r"[A-Za-z/][\w/.:+-]*", shown(value), re.ASCII)
    return (
        json.dumps(value, ensure_ascii=False)
        if isinstance(value, str) and not is_bare
        else shown(value)
    )


def _merged(commands: Iterable[_Command], key: str) -> Iterator[_Command]:
    """Commands that differ only in `key` become one."""
    alike: dict[frozenset[Any], _Command] = {}
    for command in commands:
        rest = frozenset((k, None if k == key else values) for k, values in command.items())
        first = alike.setdefault(rest, command)
        if key in command:
            first[key] = tuple(
                sorted({*first[key], *command[key]}, key=lambda text: (len(text), text))
            )
    return iter(alike.values())
