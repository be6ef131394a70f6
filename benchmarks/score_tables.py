"""The tables of docs/results.md and docs/datasets.md, from `runs/` and the catalogue's cards."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from offline_dqn import load_results
from offline_dqn.analysis import tables
from offline_dqn.analysis.labels import shown
from offline_dqn.analysis.results import Results
from offline_dqn.analysis.tables import number, with_interval, with_spread
from offline_dqn.envs.games import normalized_score
from offline_dqn.storage.cards import CATALOGUE, all_cards

RUNS = Path(__file__).parent / "runs"
ALGORITHMS = {"dqn": "offline DQN", "bc": "BC", "cql": "CQL"}
GAMES = ["pong", "breakout", "qbert"]


@cache
def results(experiment: str, baseline: str | None = None) -> Results:
    return load_results(RUNS / experiment, baseline=baseline)


def runs_of(experiment: str) -> pd.DataFrame:
    """One row a run, with its settings."""
    found = results(experiment)
    return found.runs.join(found.settings.drop(columns="updates"))


def in_order(runs: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """By dataset: replay data first, and the games in the usual order."""
    return sorted(
        runs.groupby("dataset"),
        key=lambda each: ("replay" not in each[0], GAMES.index(each[1].game.iloc[0])),
    )


def table(rows: list[dict[str, Any]]) -> str:
    return tables.markdown(pd.DataFrame(rows).fillna("–"))


def by_algorithm(runs: pd.DataFrame, algos: Iterable[str] = ALGORITHMS) -> dict[str, str | None]:
    digits = _digits(runs.game.iloc[0])
    cells = {
        algo: with_spread(scores.mean(), scores.std(), digits)
        for algo, scores in runs.groupby("algo").score
    }
    return {ALGORITHMS[algo]: cells.get(algo) for algo in algos}


def catalogue() -> str:
    return table(
        [
            {
                "name": name,
                "transitions": f"{card['transitions']:,}",
                "its score": number(card["behaviour_score"], _digits(card["game"])),
                "its agent's": number(card["agent_score"], _digits(card["game"])),
                "human-normalised": f"{normalized_score(card['game'], card['agent_score']):.0%}",
                "file": f"{(CATALOGUE / card['file']).stat().st_size / 1e3:,.0f} kB",
            }
            for name, card in all_cards().items()
        ]
    )


def benchmark() -> str:
    rows = []
    for dataset, runs in in_order(runs_of("cpu_benchmark")):
        card, digits = all_cards()[dataset], _digits(runs.game.iloc[0])
        rows.append(
            {
                "dataset": dataset,
                "the data": number(runs.behaviour_score.iloc[0], digits),
                "the final agent": number(card["agent_score"], digits),
            }
            | by_algorithm(runs)
        )
    return table(rows)


def verdicts() -> str:
    runs = runs_of("cpu_benchmark")
    scopes = {dataset: _digits(own.game.iloc[0]) for dataset, own in in_order(runs)}
    scopes |= {f"{group} ({len(GAMES)} datasets)": 3 for group in sorted(set(runs.group))}
    rows = []
    for scope, digits in scopes.items():
        row = {"data": scope}
        for baseline in ("dqn", "bc"):
            found = results("cpu_benchmark", baseline).comparisons.set_index("scope").loc[scope]
            interval = found[["difference", "difference_low", "difference_high"]]
            row[f"CQL less {ALGORITHMS[baseline]}"] = (
                f"{with_interval(*interval, digits)}: {found.verdict}"
            )
        rows.append(row)
    return table(rows)


def aggregates() -> str:
    found = tables.readable_aggregates(results("cpu_benchmark").aggregates)
    found["algorithm"] = found.algorithm.str.split().str[0].map(ALGORITHMS)
    return tables.markdown(found[["data", "algorithm", "IQM", "mean", "optimality gap"]])


def beside_the_benchmark(experiment: str) -> pd.DataFrame:
    """Its runs, and cpu_benchmark's with the same dataset, algorithm and seed."""
    runs = runs_of(experiment)
    return pd.concat([runs_of("cpu_benchmark").merge(runs[["dataset", "algo", "seed"]]), runs])


def pong_sweeps() -> dict[str, pd.DataFrame]:
    """The runs for each swept key."""
    return {
        "algo.alpha": runs_of("pong_alpha"),
        "subset.fraction": runs_of("pong_size").rename(
            columns={"subset_fraction": "subset.fraction"}
        ),
        "n_step": beside_the_benchmark("pong_one_step"),
    }


def sweeps() -> str:
    return table(
        [
            {"setting": f"{key}={value:g}"} | by_algorithm(own)
            for key, runs in pong_sweeps().items()
            for value, own in runs.groupby(key)
        ]
    )


def longer() -> str:
    return table(
        [
            {"dataset": dataset, "updates": f"{updates:,}"} | by_algorithm(own, ("bc", "cql"))
            for experiment in ("pong_longer", "breakout_longer")
            for dataset, runs in in_order(beside_the_benchmark(experiment))
            for updates, own in runs.groupby("updates")
        ]
    )


def tuned(experiment: str) -> pd.DataFrame:
    """Each setting that was tried, with its scores; the best comes first."""
    runs = runs_of(experiment)
    keys = [key for key in results(experiment).settings if runs[key].nunique() > 1]
    scores = runs.pivot(index=keys, columns="game", values="score")
    scores["normalised"] = runs.groupby(keys).normalized_score.mean()
    return scores.sort_values("normalised", ascending=False)


def tuning(prefix: str = "tune", algos: Iterable[str] = ALGORITHMS) -> str:
    rows = []
    for algo in algos:
        tried = tuned(f"{prefix}_{algo}")
        for row in tried.reset_index().to_dict("records"):
            rows.append(
                {
                    "algorithm": ALGORITHMS[algo],
                    "setting": " ".join(f"{key}={shown(row[key])}" for key in tried.index.names),
                    **{game.title(): number(row[game]) for game in GAMES if game in row},
                    "mean, human-normalised": number(row["normalised"], 2),
                }
            )
    return table(rows)


def longer_tuning() -> str:
    return tuning("tune_longer", ("bc", "cql"))


def published() -> str:
    scores = pd.read_csv(RUNS.with_name("published_scores.csv"))
    return table(
        [
            {"source": source, "data": data, "algorithm": algorithm}
            | {row.game: number(row.score, _digits(row.game)) for row in own.itertuples()}
            for (source, data, algorithm), own in scores.groupby(
                ["source", "data", "algorithm"], sort=False
            )
        ]
    )


def _digits(game: str) -> int:
    return 0 if game == "qbert" else 1


TABLES = [catalogue, benchmark, verdicts, aggregates, tuning, published]
TABLES += [sweeps, longer, longer_tuning]
