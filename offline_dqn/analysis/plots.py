"""The report's figures. Each is drawn from plain tables, so that it can be done in parallel."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from offline_dqn.analysis.labels import shown
from offline_dqn.analysis.statistics import MIN_RUNS

MAX_LINES = 10
_PANEL_INCHES = 3.6
_LEGEND_ROW_INCHES = 0.18


def dataset_figure(curves: pd.DataFrame, behaviour_score: float, colours: dict[str, str]) -> Figure:
    """`curves` has a row for each run and log point, with the run's label."""
    figure, (scores, values, gaps) = _panels(3, len(colours) + 2)
    handles = {}
    for label, colour in colours.items():
        own = curves[curves.label == label]
        handles[label] = _band(scores, own, "score", colour)
        _band(values, own, "predicted_q", colour)
        _band(values, own, "earned_return", colour, "--")
        _band(gaps, own, "action_gap", colour)
    if not np.isnan(behaviour_score):
        handles["the data's own score"] = scores.axhline(
            behaviour_score, color="0.3", linestyle=":"
        )
    scores.set_title("Score")
    values.set_title("Predicted Q (solid), return earned (dashed)")
    gaps.set_title("Q of the logged action, less the others'")
    for axes in (scores, values, gaps):
        axes.set_xlabel("updates")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return _with_legend(figure, handles)


def aggregate_figure(
    aggregates: pd.DataFrame, profiles: pd.DataFrame, runs: pd.DataFrame, colours: dict[str, str]
) -> Figure:
    figure, (points, shares) = _panels(2, len(colours))
    handles = {}
    for height, (label, colour) in enumerate(reversed(colours.items())):
        scores = runs.normalized_score[runs.label == label]
        points.plot(
            scores, np.full(len(scores), height), "o", color=colour, alpha=0.4, markersize=4
        )
        iqm = aggregates[(aggregates.label == label) & (aggregates.statistic == "IQM")].iloc[0]
        if not np.isnan(iqm.low):
            points.plot([iqm.low, iqm.high], [height + 0.2] * 2, color=colour, linewidth=3)
            points.plot(iqm.value, height + 0.2, "k|", markersize=9)
        own = profiles[profiles.label == label]
        [handles[label]] = shares.step(own.threshold, own.share_above, color=colour, where="post")
    points.set(
        title="Each run, and the IQM's 95% interval", yticks=[], ylim=(-0.6, len(colours) - 0.2)
    )
    shares.set(title="Share of runs above a score")
    for axes in (points, shares):
        axes.set_xlabel("human-normalised score")
    return _with_legend(figure, dict(reversed(handles.items())))


def sensitivity_figure(table: pd.DataFrame, key: str) -> Figure:
    lines = dict(list(table.groupby(["dataset", "label"]))[:MAX_LINES])
    figure, (axes,) = _panels(1, 2 * len(lines))
    # Values are spaced evenly in their order, which suits 0, 0.1, 1, 10 as well as names.
    ordered = sorted(
        set(table.value),
        key=lambda v: (0, v, "") if isinstance(v, int | float) else (1, 0, shown(v)),
    )
    places = {shown(value): place for place, value in enumerate(ordered)}
    handles = {}
    for (dataset, label), own in lines.items():
        own = own.assign(place=[places[shown(value)] for value in own.value]).sort_values("place")
        handles[f"{label} on {dataset}"] = axes.errorbar(
            own.place, own.score, own.score_std.fillna(0), marker="o", capsize=2
        )
    axes.set_xticks(list(places.values()), list(places))
    axes.set(title="Final score, ± one standard deviation", xlabel=key)
    return _with_legend(figure, handles)


def expected_best_figure(table: pd.DataFrame) -> Figure:
    lines = dict(list(table.groupby(["algo", "updates"]))[:MAX_LINES])
    figure, (axes,) = _panels(1, 2 * len(lines))
    handles = {
        f"{algo}, {updates:,} updates": axes.plot(
            own.settings_tried, own.expected_best_score, "o-"
        )[0]
        for (algo, updates), own in lines.items()
    }
    axes.set(title="Expected best score", xlabel="settings tried")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _with_legend(figure, handles)


def _band(axes: Axes, curves: pd.DataFrame, metric: str, colour: str, style: str = "-") -> object:
    """The mean over seeds, in a band from the lowest to the highest."""
    known = curves[["updates", metric]].dropna()
    spread = known.groupby("updates")[metric].agg(["mean", "min", "max", "size"])
    axes.fill_between(
        spread.index, spread["min"], spread["max"], color=colour, alpha=0.15, linewidth=0
    )
    if len(spread) == 1 or (metric == "score" and spread["size"].max() < MIN_RUNS):
        axes.plot(
            known.updates, known[metric], "." if style == "-" else "x", color=colour, markersize=4
        )
    return axes.plot(spread.index, spread["mean"], style, color=colour)[0]


def _panels(count: int, legend_entries: int) -> tuple[Figure, list[Axes]]:
    """Margins are fixed, since fitting them would take longer than the drawing."""
    below = 0.6 + _LEGEND_ROW_INCHES * -(-legend_entries // 2)
    width, height = max(_PANEL_INCHES * count, 5), 2.6 + below
    figure = Figure(figsize=(width, height))
    margins = {"left": 0.6 / width, "right": 1 - 0.15 / width, "top": 1 - 0.3 / height}
    panels = figure.subplots(
        1, count, squeeze=False, gridspec_kw=margins | {"bottom": below / height}
    )
    for axes in panels[0]:
        axes.locator_params(nbins=5)
    return figure, list(panels[0])


def _with_legend(figure: Figure, handles: dict) -> Figure:
    columns = 2 if len(figure.axes) > 1 else 1
    figure.legend(list(handles.values()), list(handles), loc="lower center", ncols=columns)
    return figure
