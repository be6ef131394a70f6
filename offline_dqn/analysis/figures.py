"""Which figures a report has, and drawing them."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure

from offline_dqn.analysis import plots
from offline_dqn.analysis.results import Results
from offline_dqn.analysis.style import PAPER_STYLE

_DIAGNOSTICS = {
    "values": (
        "discounted return",
        {"predicted_q": "predicted Q", "earned_return": "return earned"},
    ),
    "action_gap": ("action gap", {"action_gap": ""}),
    "td_error": ("TD error", {"td_error": ""}),
    "holdout_agreement": ("held-out agreement", {"holdout_agreement": ""}),
    "holdout_td_error": ("held-out TD error", {"holdout_td_error": ""}),
    "fqe": (
        "estimated value",
        {"fqe_value_at_starts": "at starts", "fqe_value_over_logged_states": "over logged states"},
    ),
}
_CURVE_POINTS = 200
_PARALLEL_FROM = 100
"""Panels. For fewer, starting workers takes longer than drawing."""
_UNDATED: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


class Drawing(NamedTuple):
    section: str
    name: str
    draw: Callable[[], Figure]


def drawings(results: Results) -> Iterator[Drawing]:
    curves, colours = _curves(results), _colours(results)
    curves = curves[curves.label.isin(list(colours))]

    def curves_of(metrics: dict[str, str], ylabel: str, **options: Any) -> Callable[[], Figure]:
        return partial(
            plots.curves_figure, curves, results.datasets, colours, metrics, ylabel, **options
        )

    if curves.score.notna().any():
        levels = results.runs.groupby("dataset").behaviour_score.first().to_dict()
        yield Drawing("curves", "curves", curves_of({"score": ""}, "score", levels=levels))
    for name, (ylabel, metrics) in _DIAGNOSTICS.items():
        if known := {
            key: text
            for key, text in metrics.items()
            if key in curves and curves[key].notna().any()
        }:
            yield Drawing("diagnostics", name, curves_of(known, ylabel))
    if results.aggregates.label.isin(list(colours)).any() and results.runs.reported.sum() > 1:
        yield Drawing(
            "aggregates", "aggregates", partial(plots.aggregate_figure, results.aggregates, colours)
        )
        yield Drawing(
            "aggregates", "profiles", partial(plots.profile_figure, results.profiles, colours)
        )
    words = [label.replace(" algo.", " ").partition(" ") for label in results.sensitivity.label]
    lines = results.sensitivity.assign(
        algo=[results.name_of(algo) for algo, _, _ in words],
        label=[f"{results.name_of(algo)} {rest}".strip() for algo, _, rest in words],
    )
    for key, table in lines.groupby("key"):
        name = re.sub(r"[^\w.-]+", "_", f"sensitivity-{key}")[:80]
        yield Drawing("sensitivity", name, partial(plots.sensitivity_figure, table, str(key)))
    tried = results.expected_best.groupby("dataset").settings_tried.transform("max")
    if (tried > 1).any():
        table = results.expected_best[tried > 1]
        table = table.assign(algo=table.algo.map(results.name_of))
        yield Drawing("sensitivity", "expected_best", partial(plots.expected_best_figure, table))


def render_all(found: list[Drawing], formats: set[str], datasets: int) -> list[dict[str, bytes]]:
    workers = -1 if len(found) * datasets >= _PARALLEL_FROM else 1
    return Parallel(workers)(delayed(render)(drawing.draw, formats) for drawing in found)


def render(draw: Callable[[], Figure], formats: set[str]) -> dict[str, bytes]:
    images = {}
    with matplotlib.rc_context(PAPER_STYLE), warnings.catch_warnings():
        if formats == {"svg"}:  # its text is left to the viewer's fonts
            warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = draw()
        for name in formats:
            figure.savefig(image := io.BytesIO(), format=name, metadata=_UNDATED[name])
            images[name] = image.getvalue()
    return images


def _drawn(runs: pd.DataFrame) -> pd.DataFrame:
    return runs[runs.reported | runs.status.isin(["unfinished", "failed", "not evaluated"])]


def _curves(results: Results) -> pd.DataFrame:
    runs = _drawn(results.runs)
    facts = runs[["dataset", "label"]].assign(
        finished=~runs.status.isin(["unfinished", "failed"]),
        switch=runs.updates.astype(float).where(runs.online_steps.fillna(0) > 0),
    )
    curves = results.curves.replace([np.inf, -np.inf], np.nan)
    by_run = curves.groupby("run")
    step = by_run.updates.transform("size") // _CURVE_POINTS + 1
    is_rare = curves.filter(regex="^(score|holdout_|fqe_)").notna().any(axis=1)
    return curves[is_rare | (by_run.cumcount() % step == 0)].join(facts, on="run", how="inner")


def _colours(results: Results) -> dict[str, str]:
    """One for each label; of too many, for each algorithm's best and then the best of the rest."""
    runs = _drawn(results.runs)
    standing = runs.groupby("dataset").score.rank(pct=True).groupby(runs.label).mean()
    ranked = (
        runs.drop_duplicates("label")
        .set_index("label")
        .algo[standing.sort_values(ascending=False).index]
    )
    kept = ranked.duplicated().sort_values(kind="stable").index[: plots.MAX_LINES]
    return {
        label: f"C{n}" for n, label in enumerate(each for each in results.labels if each in kept)
    }
