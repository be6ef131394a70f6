"""Writing the report: one self-contained page, and its tables and figures as files."""

import base64
from collections.abc import Mapping
from pathlib import Path

import jinja2
import pandas as pd

from offline_dqn.analysis import figures, plots, tables
from offline_dqn.analysis.findings import findings
from offline_dqn.analysis.latex import latex
from offline_dqn.analysis.methods import Methods, methods
from offline_dqn.analysis.report_folder import publish
from offline_dqn.analysis.results import Results
from offline_dqn.analysis.tables import Grid, number


def write_report(
    results: Results, out: Path, figure_format: str = "svg", extra: Mapping[str, bytes] = {}
) -> Path:
    """`extra` are other files to go with it."""
    main, described = results.main_table, methods(results)
    summary = tables.readable_summary(results.summary)
    aggregates = tables.readable_aggregates(results.aggregates)
    texts = {
        "table.csv": tables.csv(results.table),
        "table.md": main.markdown(),
        "table.tex": latex(main.grid(), main.caption),
        "results.csv": tables.csv(results.runs.drop(columns="folder")),
        "comparisons.csv": tables.csv(results.comparisons),
    }
    for name, numbers, readable in (
        ("summary", results.summary, summary),
        ("aggregates", results.aggregates, aggregates),
    ):
        texts[f"{name}.csv"] = tables.csv(numbers)
        texts[f"{name}.md"] = tables.markdown(readable)
        texts[f"{name}.tex"] = latex(Grid.of(readable))
    if len(results.choices):
        texts["choices.csv"] = tables.csv(results.choices)
    if described.paragraphs:
        texts["methods.md"] = _methods_as_markdown(described)
    files = {name: text.encode() for name, text in texts.items()} | dict(extra)

    drawings = list(figures.drawings(results))
    rendered = figures.render_all(drawings, {"svg", figure_format}, len(results.datasets))
    images: dict[str, dict[str, str]] = {}
    for drawing, formats in zip(drawings, rendered, strict=True):
        files[f"figures/{drawing.name}.{figure_format}"] = formats[figure_format]
        address = "data:image/svg+xml;base64," + base64.b64encode(formats["svg"]).decode()
        images.setdefault(drawing.section, {})[drawing.name] = address

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    reported = results.runs[results.runs.reported]
    page = environment.get_template("report.html").render(
        results=results,
        main=main,
        findings=findings(results),
        agent_datasets=sorted(set(reported.dataset[reported.data_kind == "fixed policy"])),
        comparisons=tables.readable_comparisons(results.comparisons),
        summary=_with_each_seed(summary, results),
        aggregates=aggregates,
        choices=_readable_choices(results.choices),
        problems=_readable_problems(results.problems),
        methods=described,
        images=images,
        max_lines=plots.MAX_LINES,
        grid_of=Grid.of,
        number=number,
    )
    publish(files | {"report.html": page.encode()}, out)
    return out / "report.html"


def _methods_as_markdown(described: Methods) -> str:
    parts = [
        f"**{title}.** {tables.markdown_text(text)}\n"
        for title, text in described.paragraphs.items()
    ]
    if len(described.own_settings):
        parts.append(tables.markdown(described.own_settings))
    parts += [f"    {tables.one_line(command)}\n" for command in described.commands]
    return "\n".join(parts)


def _with_each_seed(readable: pd.DataFrame, results: Results) -> pd.DataFrame:
    runs = results.runs[results.runs.reported].dropna(subset="seed").sort_values("seed")
    digits = results.summary.groupby("dataset").score.agg(tables.digits_for)
    each = {
        key: "; ".join(number(score, digits[key[0]]) for score in scores)
        for key, scores in runs.groupby(["dataset", "label"]).score
    }
    rows = list(results.summary.itertuples())
    readable = readable.assign(
        episodes=[tables.between(row.fewest_episodes, row.most_episodes) for row in rows],
        **{"each seed": [each.get((row.dataset, row.label), "–") for row in rows]},
    )
    if results.summary.score.equals(
        results.summary.best_checkpoint_score.fillna(results.summary.score)
    ):
        readable["best checkpoint"] = "–"
    says_nothing = [name for name in readable.columns[1:] if (readable[name] == "–").all()]
    return readable.drop(
        columns=["data's score", "transitions", "online agent's final", *says_nothing],
        errors="ignore",
    )


def _readable_choices(choices: pd.DataFrame) -> pd.DataFrame:
    names = {
        "chosen": "settings chosen",
        "settings_tried": "out of",
        "chosen_updates": "checkpoint chosen",
    }
    names |= {
        "chosen_checkpoint_score": "its score",
        "final_score": "final",
        "best_checkpoint_score": "best checkpoint",
        "best_settings_score": "best settings",
    }
    return choices.assign(
        chosen_updates=[number(each, 0) for each in choices.chosen_updates]
    ).rename(columns=names)


def _readable_problems(problems: pd.DataFrame) -> pd.DataFrame:
    """Seeds with the same trouble share a row."""
    texts = problems.astype(object).fillna("").astype(str)
    groups = texts.groupby(["status", "dataset", "label", "note"], sort=False)
    return groups.seed.agg(", ".join).reset_index()[problems.columns]
