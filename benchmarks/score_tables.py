"""The tables of docs/results.md and docs/datasets.md, from `runs/` and the catalogue's cards."""

from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from offline_dqn import load_results
from offline_dqn.analysis import tables
from offline_dqn.analysis.labels import shown
from offline_dqn.analysis.results import Results
from offline_dqn.analysis.tables import number, with_interval, with_spread
from offline_dqn.atari.games import normalized_score
from offline_dqn.data.cards import CATALOGUE, all_cards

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


def over_seeds(runs: pd.DataFrame) -> str:
    return with_spread(runs.score.mean(), runs.score.std(), _digits(runs.game.iloc[0]))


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
            | {name: over_seeds(runs[runs.algo == algo]) for algo, name in ALGORITHMS.items()}
        )
    return table(rows)


def verdicts() -> str:
    rows = []
    for dataset, runs in in_order(runs_of("cpu_benchmark")):
        row = {"dataset": dataset}
        for baseline in ("dqn", "bc"):
            found = results("cpu_benchmark", baseline).comparisons.set_index("scope").loc[dataset]
            interval = found[["difference", "difference_low", "difference_high"]]
            row[f"CQL less {ALGORITHMS[baseline]}"] = (
                f"{with_interval(*interval, _digits(runs.game.iloc[0]))}: {found.verdict}"
            )
        rows.append(row)
    return table(rows)


def aggregates() -> str:
    found = tables.readable_aggregates(results("cpu_benchmark").aggregates)
    found["algorithm"] = found.algorithm.str.split().str[0].map(ALGORITHMS)
    return tables.markdown(found[["data", "algorithm", "IQM", "mean", "optimality gap"]])


def tuned(algo: str) -> pd.DataFrame:
    """Each setting that was tried, with its scores; the best comes first."""
    runs = runs_of(f"tune_{algo}")
    keys = [key for key in results(f"tune_{algo}").settings if runs[key].nunique() > 1]
    scores = runs.pivot(index=keys, columns="game", values="score")
    scores["normalised"] = runs.groupby(keys).normalized_score.mean()
    return scores.sort_values("normalised", ascending=False)


def tuning() -> str:
    rows = []
    for algo, name in ALGORITHMS.items():
        tried = tuned(algo)
        for row in tried.reset_index().to_dict("records"):
            rows.append(
                {
                    "algorithm": name,
                    "setting": " ".join(f"{key}={shown(row[key])}" for key in tried.index.names),
                    "Pong": number(row["pong"]),
                    "Breakout": number(row["breakout"]),
                    "mean, human-normalised": number(row["normalised"], 2),
                }
            )
    return table(rows)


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
