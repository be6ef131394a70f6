"""The docs' tables of scores, from the packs in `runs/` and the catalogue's cards.

A marker names the experiments to read, and may add keys of `report`, as in
`<!-- table benchmark datasets=pong algos=dqn,cql -->`.
"""

from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from offline_dqn import load_results
from offline_dqn.analysis import tables
from offline_dqn.analysis.results import Results
from offline_dqn.analysis.tables import digits_for, number
from offline_dqn.envs.games import normalized_score
from offline_dqn.storage.cards import find_card

RUNS = Path(__file__).parent / "runs"


@cache
def results(*words: str) -> Results:
    pairs = (word.split("=", 1) for word in words if "=" in word)
    keys: dict[str, Any] = {
        key: value if key == "method" else value.split(",") for key, value in pairs
    }
    return load_results([RUNS / word for word in words if "=" not in word], **keys)


def table(rows: list[dict[str, Any]]) -> str:
    return tables.markdown(pd.DataFrame(rows).fillna("–"))


def main_table(*words: str) -> str:
    """The report's `table.md`."""
    return results(*words).main_table.markdown()


def verdicts(*words: str) -> str:
    """Those that the seeds are enough for."""
    found = tables.readable_comparisons(results(*words).comparisons)
    rows: dict[str, dict[str, str]] = {}
    for row in found[found.verdict != "too few runs"].itertuples():
        cells = rows.setdefault(row.data, {"data": row.data})
        cells[f"{row.method} less {row.baseline}"] = f"{row.difference}: {row.verdict}"
    return table(list(rows.values()))


def tuning(*words: str) -> str:
    """Each setting that was tried, with its scores; each algorithm's best comes first."""
    rows = []
    for _, tried in results(*words).summary.groupby("algo", sort=False):
        means = tried.groupby("label").normalized_score.mean().sort_values(ascending=False)
        rows += [
            {"settings": label}
            | {row.dataset: _score(row.score) for row in tried[tried.label == label].itertuples()}
            | {"mean, human-normalised": number(mean, 2)}
            for label, mean in means.items()
        ]
    return table(rows)


def catalogue() -> str:
    """The scores of each game's newest entries, and of their agent."""
    published = pd.read_csv(RUNS.with_name("published_scores.csv"))
    rows = []
    for row in published[published.source == "google/dopamine"].itertuples():
        cards = {
            kind.replace("expert", "final"): card
            for kind in ("replay", "replay-500k", "expert", "final")
            if (card := find_card(f"{row.game}-{kind}"))
        }
        agent = cards["replay"]["agent_score"]
        rows.append(
            {"game": row.game}
            | {kind: _score(card["behaviour_score"]) for kind, card in cards.items()}
            | {
                "the agent": _score(agent),
                "human-normalised": f"{normalized_score(row.game, agent):.0%}",
                "DQN Replay's agent, by google/dopamine": _score(row.score),
            }
        )
    return table(rows)


def _score(value: float | None) -> str:
    return "–" if value is None else number(value, min(digits_for([value]), 1))


TABLES = {"table": main_table} | {each.__name__: each for each in (verdicts, tuning, catalogue)}
