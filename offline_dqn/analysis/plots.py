"""The report's figures. Each is drawn from plain tables, so that it can be done in parallel."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from offline_dqn.analysis.labels import naturally, rank, shown
from offline_dqn.analysis.panels import panels, wrapped

MAX_LINES = 10
Colours = Mapping[str, str]
"""By label, in the legend's order."""
_GREY = "0.35"
_LOG_FROM_RATIO = 10
_MOST_TICKS = 6


def curves_figure(
    curves: pd.DataFrame,
    datasets: Sequence[str],
    colours: Colours,
    metrics: Mapping[str, str],
    ylabel: str,
    levels: Mapping[str, float] | None = None,
) -> Figure:
    """A panel for each dataset. `metrics` are one or two columns of `curves`, with their names.

    `curves` has a row for each run and log point, with its `label`, `dataset`, `switch` and
    whether it is `finished`. `levels` are the data's own scores.
    """
    curves = curves[curves.label.isin(list(colours))].dropna(subset=list(metrics), how="all")
    by_dataset = {name: own for name in datasets if len(own := curves[curves.dataset == name])}
    as_points = {
        name: not own.duplicated("run").any() and own.finished.all()
        for name, own in by_dataset.items()
    }
    only_points = all(as_points.values())
    styles = dict(zip(metrics, [("-", "o"), ("--", "x")], strict=False))

    def key(colour: str, line: Any = "-", marker: str = "o") -> Line2D:
        if only_points:
            return Line2D([], [], color=colour, ls="", marker=marker)
        return Line2D([], [], color=colour, ls=line)

    legend = {label: key(colour) for label, colour in colours.items() if label in set(curves.label)}
    if len(metrics) > 1:
        legend |= {metrics[metric]: key(_GREY, *style) for metric, style in styles.items()}
    if not curves.finished.all():
        legend["unfinished run"] = Line2D([], [], color=_GREY, lw=0.7, marker="o", mfc="w", ms=3)
    levels = {
        name: level
        for name, level in (levels or {}).items()
        if name in by_dataset and not np.isnan(level)
    }
    if levels:
        legend["the data's score"] = Line2D([], [], color=_GREY, ls=":")
    if curves.switch.notna().any():
        legend["switch to online"] = Line2D([], [], color="k", lw=0.7, ls="-.")

    figure, found = panels(list(by_dataset), legend, "" if only_points else "updates", ylabel)
    for axes, (name, own) in zip(found, by_dataset.items(), strict=True):
        lines = [
            (rows, colours[label]) for label in colours if len(rows := own[own.label == label])
        ]
        for place, (rows, colour) in enumerate(lines):
            for metric, (line, marker) in styles.items():
                if as_points[name]:
                    _points(axes, place, rows[metric].dropna(), colour, marker)
                else:
                    _lines(axes, rows.dropna(subset=metric), metric, colour, line, marker)
        if as_points[name]:
            axes.set(xticks=[], xlim=(-0.6, len(lines) - 0.4))
        else:
            axes.set_xlim(left=0)
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            for switch in set(own.switch.dropna()):
                axes.axvline(switch, color="k", lw=0.7, ls="-.")
        if name in levels:
            axes.axhline(levels[name], color=_GREY, ls=":")
    return figure


def aggregate_figure(aggregates: pd.DataFrame, colours: Colours) -> Figure:
    """A panel for each scope, with each label's IQM and its interval."""
    iqms = aggregates[(aggregates.statistic == "IQM") & aggregates.label.isin(list(colours))]
    groups = dict(list(iqms.groupby("group", sort=False)))
    legend = _keys(colours, iqms.label, marker="o")
    figure, found = panels(
        list(groups), legend, "human-normalised IQM", "", 0.3 + 0.14 * len(legend), 0.25
    )
    for axes, own in zip(found, groups.values(), strict=True):
        for row in own.itertuples():
            height = -list(legend).index(row.label)
            axes.plot([row.low, row.high], [height] * 2, color=colours[row.label], lw=2)
            axes.plot(row.value, height, "o", color=colours[row.label])
        axes.set(yticks=[], ylim=(0.4 - len(legend), 0.6))
    return figure


def profile_figure(profiles: pd.DataFrame, colours: Colours) -> Figure:
    profiles = profiles[profiles.label.isin(list(colours))]
    groups = dict(list(profiles.groupby("group", sort=False)))
    legend = _keys(colours, profiles.label)
    figure, found = panels(list(groups), legend, "human-normalised score", "share of runs above")
    for axes, group in zip(found, groups.values(), strict=True):
        for label, own in group.groupby("label"):
            axes.step(own.threshold, own.share_above, color=colours[label], where="post")
    return figure


def sensitivity_figure(table: pd.DataFrame, key: str) -> Figure:
    """A panel for each dataset, and a line for each of the best values of the other settings."""
    on_a_line = table.duplicated(["dataset", "label"], keep=False)
    lone = not on_a_line.any()  # a random search holds nothing fixed
    table = table.assign(label=table.algo) if lone else table[on_a_line]
    best = table.groupby("label", sort=False).score.max()
    kept = [label for label in best.index if label in best.nlargest(MAX_LINES)]
    colours = {label: f"C{place}" for place, label in enumerate(sorted(kept, key=naturally))}
    table = table[table.label.isin(kept)]
    datasets = dict(list(table.groupby("dataset")))
    legend = _keys(colours, table.label, marker="o", ls="" if lone else "-")
    figure, found = panels(list(datasets), legend, key, "final score")
    for axes, rows in zip(found, datasets.values(), strict=True):
        places = _set_axis(axes, sorted(set(rows.value), key=rank))
        for label, own in rows.groupby("label"):
            own = own.assign(place=[places[shown(value)] for value in own.value]).sort_values(
                "place"
            )
            style = "o" if lone else "o-"
            axes.errorbar(
                own.place,
                own.score,
                own.score_std.fillna(0),
                fmt=style,
                color=colours[label],
                elinewidth=0.7,
            )
    return figure


def expected_best_figure(table: pd.DataFrame) -> Figure:
    names = [
        f"{algo}, {updates:,} updates"
        for algo, updates in zip(table.algo, table.updates, strict=True)
    ]
    table = table.assign(label=names)
    colours = {label: f"C{place}" for place, label in enumerate(table.label.unique()[:MAX_LINES])}
    datasets = dict(list(table[table.label.isin(list(colours))].groupby("dataset")))
    legend = _keys(colours, table.label, marker="o")
    figure, found = panels(list(datasets), legend, "settings tried", "expected best score")
    for axes, rows in zip(found, datasets.values(), strict=True):
        for label, own in rows.groupby("label"):
            axes.plot(own.settings_tried, own.expected_best_score, "o-", color=colours[label])
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    return figure


def _keys(colours: Colours, present: pd.Series, **style: Any) -> dict[str, Line2D]:
    return {
        label: Line2D([], [], color=colour, **style)
        for label, colour in colours.items()
        if label in set(present)
    }


def _points(axes: Axes, place: int, values: pd.Series, colour: str, marker: str) -> None:
    """Each seed, and a bar at their mean."""
    offsets = np.linspace(-0.2, 0.2, len(values) + 2)[1:-1]
    axes.plot(place + offsets, values, marker, color=colour, alpha=0.6 if len(values) > 1 else 1)
    if len(values) > 1:
        axes.plot([place - 0.3, place + 0.3], [values.mean()] * 2, color=colour)


def _lines(
    axes: Axes, rows: pd.DataFrame, metric: str, colour: str, line: str, marker: str
) -> None:
    """The mean over finished seeds, in a band from the lowest to the highest."""
    for _, run in rows[~rows.finished].groupby("run"):
        axes.plot(
            run.updates,
            run[metric],
            line,
            color=colour,
            lw=0.7,
            marker="o",
            mfc="w",
            ms=3,
            markevery=[-1],
        )
    rows = rows[rows.finished]
    table = rows.pivot(index="updates", columns="run", values=metric)
    if len(table) == 1:
        axes.plot(rows.updates, rows[metric], marker, color=colour, alpha=0.6)
    elif len(table):
        # Seeds that were looked at on different schedules still all count at every point.
        table = table.interpolate("index", limit_area="inside")
        axes.fill_between(
            table.index, table.min(axis=1), table.max(axis=1), color=colour, alpha=0.15, lw=0
        )
        axes.plot(table.index, table.mean(axis=1), line, color=colour)


def _set_axis(axes: Axes, values: list[Any]) -> dict[str, float]:
    """Numbers get a linear or a log axis, and names even steps. Returns each value's place."""
    names = list(map(shown, values))
    if not all(isinstance(value, int | float) and not isinstance(value, bool) for value in values):
        axes.set_xticks(range(len(names)), [wrapped(name, 12) for name in names])
        return {name: place for place, name in enumerate(names)}
    positive = [value for value in values if value > 0]
    steps = np.diff(values)
    is_even = len(values) > 2 and np.allclose(steps, steps[0])
    if (
        positive
        and values[0] >= 0
        and positive[-1] >= _LOG_FROM_RATIO * positive[0]
        and not is_even
    ):
        if values[0] == 0:
            axes.set_xscale("symlog", linthresh=positive[0], linscale=0.5)
        else:
            axes.set_xscale("log")
    if len(values) <= _MOST_TICKS:
        axes.set_xticks(
            values,
            [f"{value:.3g}" if value < 1000 else EngFormatter(sep="")(value) for value in values],
        )
        axes.minorticks_off()
    return dict(zip(names, values, strict=True))
