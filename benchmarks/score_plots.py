"""The figures of docs/results.md, from `runs/`."""

from pathlib import Path

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.score_tables import ALGORITHMS, in_order, pong_sweeps, runs_of
from offline_dqn.analysis.style import STYLE

_COLOURS = {algo: f"C{number}" for number, algo in enumerate(ALGORITHMS)}


def benchmark() -> Figure:
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    datasets = in_order(runs_of("cpu_benchmark"))
    for axes, (dataset, runs) in zip(figure.subplots(2, 3).flat, datasets, strict=True):
        for place, algo in enumerate(ALGORITHMS):
            scores = runs.score[runs.algo == algo]
            axes.plot([place] * len(scores), scores, "o", color=_COLOURS[algo], alpha=0.5)
            axes.hlines(scores.mean(), place - 0.25, place + 0.25, _COLOURS[algo])
        axes.set_xticks(range(len(ALGORITHMS)), ALGORITHMS.values())
        axes.set_title(dataset)
        _mark_the_data(axes, runs)
    figure.supylabel("final score")
    return figure


def sweeps() -> Figure:
    figure = Figure(figsize=(9, 2.9), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    for axes, (key, runs) in zip(panels, pong_sweeps().items(), strict=True):
        for algo, own in runs.groupby("algo"):
            means = own.groupby(key).score.mean()
            axes.plot(own[key], own.score, "o", color=_COLOURS[algo], alpha=0.4, markersize=4)
            axes.plot(means.index, means, color=_COLOURS[algo], label=ALGORITHMS[algo])
        values = sorted(set(runs[key]))
        axes.set(xscale="log", xlabel=key)
        axes.set_xticks(values, [f"{value:g}" for value in values])
        axes.minorticks_off()
        axes.legend()
        _mark_the_data(axes, runs)
    figure.axes[0].set_ylabel("final score")
    return figure


def _mark_the_data(axes: Axes, runs: pd.DataFrame) -> None:
    whole = runs[runs.dataset == runs.whole_dataset]
    axes.axhline(whole.behaviour_score.iloc[0], color="0.3", linestyle=":")


def draw_all(folder: Path) -> None:
    with matplotlib.rc_context(STYLE):
        for draw in (benchmark, sweeps):
            draw().savefig(folder / f"{draw.__name__}.svg", metadata={"Date": None})
