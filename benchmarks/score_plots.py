"""The figures of docs/results.md, from `runs/`."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.score_tables import ALGORITHMS, in_order, runs_of
from offline_dqn.analysis.style import STYLE

_COLOURS = {algo: f"C{number}" for number, algo in enumerate(ALGORITHMS)}


def benchmark() -> Figure:
    datasets = in_order(runs_of("cpu_benchmark"))
    games = len(datasets) // 2
    figure = Figure(figsize=(3 * games, 4.6), layout="constrained")
    for axes, (dataset, runs) in zip(figure.subplots(2, games).flat, datasets, strict=True):
        for place, algo in enumerate(ALGORITHMS):
            scores = runs.score[runs.algo == algo]
            axes.plot([place] * len(scores), scores, "o", color=_COLOURS[algo], alpha=0.5)
            axes.hlines(scores.mean(), place - 0.25, place + 0.25, _COLOURS[algo])
        axes.set_xticks(range(len(ALGORITHMS)), ALGORITHMS.values())
        axes.set_title(dataset)
        axes.axhline(runs.behaviour_score.iloc[0], color="0.3", linestyle=":")
    figure.supylabel("final score")
    return figure


def draw_all(folder: Path) -> None:
    with matplotlib.rc_context(STYLE):
        benchmark().savefig(folder / "benchmark.svg", metadata={"Date": None})
