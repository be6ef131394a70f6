"""Choosing settings, by other seeds or without the emulator, and how much the choice matters."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from offline_dqn.analysis import labels, statistics
from offline_dqn.analysis.labels import HASHES, Configuration, shown
from offline_dqn.analysis.run_table import ESTIMATES, Entry
from offline_dqn.errors import UserError

_NOT_TUNED = ("updates", "eval.epsilon", "online.steps", "games", "all_data")
"""Runs that differ in these answer different questions, so neither is chosen over the other."""
_LOWER_IS_BETTER = ("holdout_td_error", "holdout_loss")
_CHOSEN_COLUMNS = ["dataset", "algo", "chosen", "settings_tried", "tuning_score"]
_CHOICE_COLUMNS = ["dataset", "algo", "by", "chosen", "estimate", "settings_tried"]
_CHOICE_COLUMNS += ["chosen_updates", "chosen_checkpoint_score", "final_score"]
_CHOICE_COLUMNS += ["best_checkpoint_score", "best_settings_score"]


def choose(
    runs: pd.DataFrame,
    entries: list[Entry],
    tuning_seeds: Sequence[int],
    choose_by: str | None,
    names: Mapping[str, str],
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Report, for each dataset, algorithm and budget, only the best settings, off tuning seeds.

    Returns the runs, the choices, and notes on those that could not be made.
    """
    if not (tuning_seeds or choose_by):
        return runs, pd.DataFrame(columns=_CHOSEN_COLUMNS), []
    by, own = choose_by or "score", runs[runs.source == ""]
    if own[by].isna().all() and choose_by:
        hint = (
            "run evaluate with dataset= on them" if "fqe" in by else "train with eval.holdout=0.1"
        )
        raise UserError(f"no finished run has {by}; {hint}")
    if absent := set(tuning_seeds) - set(own.seed[own[by].notna()]):
        raise UserError(f"no finished run has tuning seed {min(absent)}; check tuning_seeds")
    if own.seed.isin(tuning_seeds).all():
        raise UserError("every run has a tuning seed, so none is left to report; run other seeds")

    runs, rows, notes, winners = runs.copy(), [], [], []
    runs.loc[own.index[own.seed.isin(tuning_seeds)], "reported"] = False
    for dataset, algo, rivals in _rivals(runs, entries):
        judged = rivals[rivals.seed.isin(tuning_seeds)] if tuning_seeds else rivals
        means, tried = _means(judged, by), rivals.configuration.nunique()
        if means.empty and tried > 1:
            notes.append(f"No settings of {algo} on {dataset} could be chosen, so all are shown.")
            continue
        best = rivals.configuration.iloc[0] if means.empty else _best(means, by)
        rows.append([dataset, algo, best, tried, means.get(best, float("nan"))])
        runs.loc[rivals.index[rivals.configuration != best], "reported"] = False
        won = rivals.index[(rivals.configuration == best) & ~rivals.seed.isin(tuning_seeds)]
        if won.empty:
            notes.append(f"{best} was chosen on {dataset}, but has run on no other seeds.")
        winners += list(won)
    budgets = [_budget(entries[run].configuration) for run in winners]
    runs.loc[winners, "label"] = labels.labels(budgets, runs.group[winners], names)
    return runs, pd.DataFrame(rows, columns=_CHOSEN_COLUMNS), notes


def chosen_checkpoints(curves: pd.DataFrame, by: str) -> pd.DataFrame:
    """For each run, the row of `curves` that this estimate likes best; the later one in a tie."""
    known = curves.reindex(columns=["run", "updates", "score", by]).dropna(subset=by)
    ranked = known.sort_values([by, "updates"], ascending=[by not in _LOWER_IS_BETTER, True])
    return ranked.drop_duplicates("run", keep="last").set_index("run")


def choices(runs: pd.DataFrame, entries: list[Entry], curves: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for by in (name for name in ESTIMATES if runs[name].notna().any()):
        checkpoints = chosen_checkpoints(curves, by).reindex(runs.index)
        for dataset, algo, rivals in _rivals(runs, entries):
            if (means := _means(rivals, by)).empty:
                continue
            best = _best(means, by)
            own = rivals[(rivals.configuration == best) & rivals[by].notna()]
            kept = checkpoints.loc[own.index]
            scores = (kept.score, own.score, own.best_checkpoint_score)
            rows.append(
                [dataset, algo, by, best, means[best], len(means), kept.updates.median()]
                + [each.mean(skipna=False) for each in scores]
                + [rivals.groupby("configuration").score.mean().max()]
            )
    return pd.DataFrame(rows, columns=_CHOICE_COLUMNS)


def budgets(entries: list[Entry]) -> pd.DataFrame:
    """How many settings each algorithm was tried with, failed ones too, and in how many trials."""
    tried: dict[tuple[str, str], tuple[set[str], set[tuple[str, int]]]] = {}
    for entry in entries:
        if entry.record:
            settings, trials = tried.setdefault(
                (entry.row["dataset"], entry.row["algo"]), (set(), set())
            )
            own = entry.configuration.items()
            settings.add(repr(sorted(pair for pair in own if pair[0] not in _NOT_TUNED)))
            trials |= {
                (search, n) for search, numbers in entry.record.trials.items() for n in numbers
            }
    rows = [[*key, len(settings), len(trials)] for key, (settings, trials) in tried.items()]
    return pd.DataFrame(rows, columns=["dataset", "algo", "settings_tried", "search_trials"])


def _budget(configuration: Configuration) -> Configuration:
    return {key: value for key, value in configuration.items() if key in ("algo.name", *_NOT_TUNED)}


def _rivals(runs: pd.DataFrame, entries: list[Entry]) -> Iterator[tuple[str, str, pd.DataFrame]]:
    own = runs[(runs.source == "") & (runs.status != "duplicate")]
    budget = [repr(sorted(_budget(entries[run].configuration).items())) for run in own.index]
    for (dataset, algo, _), rivals in own.assign(budget=budget).groupby(
        ["dataset", "algo", "budget"]
    ):
        yield dataset, algo, rivals


def _means(runs: pd.DataFrame, by: str) -> pd.Series:
    """Over the seeds that all settings have; if there is none, only of those that have all."""
    table = runs.dropna(subset=by).pivot(index="configuration", columns="seed", values=by)
    shared = table.dropna(axis=1)
    return (shared if shared.shape[1] else table.dropna()).mean(axis=1)


def _best(means: pd.Series, by: str) -> str:
    return str(means.idxmin() if by in _LOWER_IS_BETTER else means.idxmax())


def sensitivity(runs: pd.DataFrame, entries: list[Entry]) -> pd.DataFrame:
    scored = runs[runs.score.notna() & (runs.source == "")]
    rows = list(_by_amount_of_data(scored))
    for (dataset, algo), family in scored.groupby(["dataset", "algo"]):
        scores = family.groupby("configuration").score.agg(["mean", "std", "size"])
        examples = family.drop_duplicates("configuration").configuration
        values = {name: entries[run].configuration for run, name in examples.items()}
        keys = sorted({key for each in values.values() for key in each} - set(HASHES))
        swept = [k for k in keys if len({shown(v[k]) for v in values.values() if k in v}) > 1]
        for key in swept:
            for name, each in values.items():
                held = [f"{k}={shown(each[k])}" for k in swept if k != key and k in each]
                if key in each:
                    rows.append(
                        [key, dataset, " ".join([algo, *held]), each[key], *scores.loc[name]]
                    )
    columns = ["key", "dataset", "label", "value", "score", "score_std", "seeds"]
    return pd.DataFrame(rows, columns=columns, dtype=object).astype(
        dict.fromkeys(columns[4:], float)
    )


def _by_amount_of_data(runs: pd.DataFrame) -> Iterator[list[Any]]:
    """One line for each way of picking a subset. The whole dataset ends them all."""
    for (dataset, configuration), family in runs.groupby(["whole_dataset", "configuration"]):
        for pick in sorted(set(family.subset_pick) - {""}):
            line = family[family.subset_pick.isin([pick, ""])]
            scores = line.groupby("subset_fraction").score.agg(["mean", "std", "size"])
            if len(scores) > 1:
                for point in scores.itertuples():
                    yield ["subset.fraction", f"{dataset} ({pick})", configuration, *point]


def expected_best(runs: pd.DataFrame) -> pd.DataFrame:
    keys = ["dataset", "algo", "updates"]
    means = runs[runs.source == ""].groupby([*keys, "configuration"]).score.mean().dropna()
    rows = [
        [*group, tried, best]
        for group, scores in means.groupby(keys)
        for tried, best in enumerate(statistics.expected_best(scores.to_numpy()), 1)
    ]
    return pd.DataFrame(rows, columns=[*keys, "settings_tried", "expected_best_score"])
