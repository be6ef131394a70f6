"""Writing the report: one self-contained page, and its tables and figures as files."""

import base64
import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure

from offline_dqn.analysis import plots, statistics, tables
from offline_dqn.analysis.comparison import DEFAULT_BASELINES, DEFAULT_METHOD
from offline_dqn.analysis.results import Results
from offline_dqn.analysis.style import STYLE

_CURVE_METRICS = ["score", "predicted_q", "earned_return", "action_gap"]
_CURVE_POINTS = 200
_OUR_FIGURE = re.compile(r"\d+-(aggregate|curves|sensitivity|expected_best)-.*\.(svg|pdf)")
_PARALLEL_FROM = 16
"""Figures. For fewer, starting workers takes longer than drawing."""


class _Drawing(NamedTuple):
    section: str
    subject: str
    draw: Callable[[], Figure]


def write_report(results: Results, out: Path, figure_format: str = "svg") -> Path:
    (out / "figures").mkdir(parents=True, exist_ok=True)
    summary = tables.readable_summary(results.summary)
    aggregates = tables.readable_aggregates(results.aggregates)
    tables.write_csv(results.runs.drop(columns="folder"), out / "results.csv")
    tables.write_csv(results.comparisons, out / "comparisons.csv")
    for name, figures, readable in (
        ("summary", results.summary, summary),
        ("aggregates", results.aggregates, aggregates),
    ):
        tables.write_csv(figures, out / f"{name}.csv")
        (out / f"{name}.md").write_text(tables.markdown(readable), encoding="utf-8")
        (out / f"{name}.tex").write_text(tables.latex(readable), encoding="utf-8")

    for earlier in (out / "figures").iterdir():
        if _OUR_FIGURE.fullmatch(earlier.name):
            earlier.unlink()
    drawings = list(_drawings(results))
    names = [
        re.sub(r"[^\w.-]+", "_", f"{n + 1}-{d.section}-{d.subject}")[:80]
        for n, d in enumerate(drawings)
    ]
    images = Parallel(n_jobs=-1 if len(drawings) >= _PARALLEL_FROM else 1)(
        delayed(_render)(drawing.draw, out / "figures" / f"{name}.{figure_format}")
        for drawing, name in zip(drawings, names, strict=True)
    )
    by_section: dict[str, dict[str, str]] = {}
    for drawing, image in zip(drawings, images, strict=True):
        by_section.setdefault(drawing.section, {})[drawing.subject] = image

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    page = environment.get_template("report.html").render(
        results=results,
        summary=summary,
        aggregates=aggregates,
        images=by_section,
        **_wording(results),
    )
    (out / "report.html").write_text(page, encoding="utf-8")
    return out / "report.html"


def _wording(results: Results) -> dict[str, Any]:
    reported = results.runs[results.runs.reported]
    from_agents = reported[reported.data_kind == "fixed policy"]
    seed_scores: dict[str, dict[str, list[str]]] = {}
    for run in reported.sort_values("seed").to_dict("records"):
        points = seed_scores.setdefault(run["dataset"], {}).setdefault(run["label"], [])
        points.append(tables.number(run["score"]))
    return {
        "method": results.method or DEFAULT_METHOD.upper(),
        "baseline": results.baseline or DEFAULT_BASELINES[0].upper(),
        "no_human_score": sorted(set(reported.game[reported.normalized_score.isna()])),
        "agent_datasets": sorted(set(from_agents.dataset)),
        "seed_scores": seed_scores,
        "number": tables.number,
        "interval": tables.with_interval,
        "min_runs": statistics.MIN_RUNS,
        "min_runs_a_dataset": statistics.MIN_RUNS_A_DATASET,
        "max_lines": plots.MAX_LINES,
    }


def _drawings(results: Results) -> Iterator[_Drawing]:
    reported = results.runs[results.runs.reported]
    order = sorted(set(reported.label))
    for group, table in results.aggregates[results.aggregates.missing == ""].groupby("group"):
        runs = reported[reported.group == group]
        colours = _colours(runs[runs.label.isin(table.label)], order)
        profiles = results.profiles[results.profiles.group == group]
        yield _Drawing(
            "aggregate", str(group), partial(plots.aggregate_figure, table, profiles, runs, colours)
        )

    curves = results.curves.reindex(columns=["run", "updates", *_CURVE_METRICS])
    step = curves.groupby("run").updates.transform("size") // _CURVE_POINTS + 1
    curves = curves[curves.score.notna() | (curves.groupby("run").cumcount() % step == 0)]
    curves = curves.join(reported[["dataset", "label"]], on="run", how="inner")
    for dataset, own in curves.groupby("dataset"):
        runs = reported[reported.dataset == dataset]
        draw = partial(
            plots.dataset_figure, own, runs.behaviour_score.iloc[0], _colours(runs, order)
        )
        yield _Drawing("curves", str(dataset), draw)

    for key, table in results.sensitivity.groupby("key"):
        yield _Drawing("sensitivity", str(key), partial(plots.sensitivity_figure, table, str(key)))
    for dataset, table in results.expected_best.groupby("dataset"):
        if table.settings_tried.max() > 1:
            yield _Drawing(
                "expected_best", str(dataset), partial(plots.expected_best_figure, table)
            )


def _colours(runs: pd.DataFrame, order: list[str]) -> dict[str, str]:
    """The best-scoring labels. Where all fit, a label has the same colour in every figure."""
    best = sorted(runs.groupby("label").score.mean().nlargest(plots.MAX_LINES).index)
    palette = order if len(order) <= plots.MAX_LINES else best
    return {label: f"C{palette.index(label)}" for label in best}


def _render(draw: Callable[[], Figure], path: Path) -> str:
    """Save the figure, and return it as an address that needs no file."""
    with matplotlib.rc_context(STYLE):
        figure, svg = draw(), io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
        if path.suffix == ".svg":
            path.write_bytes(svg.getvalue())
        else:
            figure.savefig(path)
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
