"""Choosing settings on some seeds to report on others, and how much the choice matters."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from offline_dqn.analysis import statistics
from offline_dqn.analysis.labels import shown
from offline_dqn.errors import UserError

_CHOSEN_COLUMNS = ["dataset", "algo", "chosen", "settings_tried", "tuning_score"]


def _budgets(settings: pd.DataFrame) -> pd.Series:
    """Each run's budget and scoring keys, where they vary. They are not choices to tune."""
    keys = [
        key for key in ("updates", "eval.epsilon", "eval.episodes") if settings[key].nunique() > 1
    ]
    rows = settings.to_dict("records")
    return pd.Series(["".join(f" {key}={shown(row[key])}" for key in keys) for row in rows])


def choose(
    runs: pd.DataFrame, settings: pd.DataFrame, tuning_seeds: Sequence[int]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Report, for each dataset, algorithm and budget, only other seeds of the best settings."""
    if not tuning_seeds:
        return runs, pd.DataFrame(columns=_CHOSEN_COLUMNS)
    tuning = runs.seed.isin(tuning_seeds)
    if absent := set(tuning_seeds) - set(runs.seed[runs.reported]):
        raise UserError(f"no finished run has tuning seed {min(absent)}; check tuning_seeds")
    if tuning.all():
        raise UserError("every run has a tuning seed, so none is left to report; run other seeds")
    runs, rows = runs.assign(reported=False), []
    for (dataset, algo, budget), rivals in runs.groupby(["dataset", "algo", _budgets(settings)]):
        table = rivals[tuning[rivals.index]].pivot(
            index="configuration", columns="seed", values="score"
        )
        # Settings are compared on the same seeds, so one that lacks a seed is not a candidate.
        means = table.dropna(axis=1, how="all").dropna().mean(axis=1).dropna()
        if means.empty and rivals.configuration.nunique() > 1:
            raise UserError(
                f"{algo} on {dataset} has no settings that finished on the tuning seeds"
            )
        best = rivals.configuration.iloc[0] if means.empty else means.idxmax()
        rows.append([dataset, algo, best, rivals.configuration.nunique(), means.max()])
        winners = rivals.index[(rivals.configuration == best) & ~tuning[rivals.index]]
        runs.loc[winners, "reported"] = runs.score[winners].notna()
        runs.loc[winners, "label"] = f"{algo}{budget}"
    return runs, pd.DataFrame(rows, columns=_CHOSEN_COLUMNS)


def sensitivity(runs: pd.DataFrame, settings: pd.DataFrame) -> pd.DataFrame:
    scored = runs[runs.score.notna()]
    rows = list(_by_amount_of_data(scored))
    for (dataset, algo), family in scored.groupby(["dataset", "algo"]):
        if family.configuration.nunique() == 1:
            continue
        scores = family.groupby("configuration").score.agg(["mean", "std", "size"])
        examples = family.drop_duplicates("configuration").configuration
        values = {name: settings.loc[run].dropna().to_dict() for run, name in examples.items()}
        swept = [k for k in settings if len({shown(each.get(k)) for each in values.values()}) > 1]
        for key in swept:
            for name, each in values.items():
                held = [f"{other}={shown(each.get(other))}" for other in swept if other != key]
                rows.append(
                    [key, dataset, " ".join([algo, *held]), each.get(key), *scores.loc[name]]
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
    means = runs.groupby([*keys, "configuration"]).score.mean().dropna()
    rows = [
        [*group, tried, best]
        for group, scores in means.groupby(keys)
        for tried, best in enumerate(statistics.expected_best(scores.to_numpy()), 1)
    ]
    return pd.DataFrame(rows, columns=[*keys, "settings_tried", "expected_best_score"])
