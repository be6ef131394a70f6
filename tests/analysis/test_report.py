"""The report's files: its page, tables and figures."""

import csv
import html
import json
import os
import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

import matplotlib
import pandas as pd
import pytest
from support import need, run

from offline_dqn import UserError, load_results
from offline_dqn.analysis import figures
from offline_dqn.analysis.page import write_report
from offline_dqn.analysis.report_folder import publish
from offline_dqn.analysis.style import PAPER_STYLE
from offline_dqn.cli.config import compose
from offline_dqn.report import ReportSettings, report

NAMES = ["<b>", "=1+1", "50%_a&b", '$x^$ |\\é 日 α ð "--"']


@pytest.fixture
def draw(tmp_path):
    def figure(name):
        drawings = figures.drawings(load_results(tmp_path / "runs"))
        with matplotlib.rc_context(PAPER_STYLE):
            return next(each.draw() for each in drawings if each.name == name)

    return figure


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_a_report_replaces_only_its_own_files(tmp_path):
    out = tmp_path / "out"
    publish({"table.md": b"1", "figures/old.svg": b"1"}, out)
    (out / "figures" / "mine.svg").write_text("mine")
    publish({"table.md": b"2"}, out)
    assert set(contents(out)) == {"table.md", "figures/mine.svg", ".report.json"}
    (out / "table.md").write_text("2, edited")
    before = contents(tmp_path)
    for name in ("table.md", "figures/mine.svg"):
        with pytest.raises(UserError, match="is not as a report wrote it"):
            publish({"new.csv": b"3", name: b"3"}, out)
    assert contents(tmp_path) == before


def test_a_report_from_before_manifests_is_replaced(tmp_path):
    (tmp_path / "figures").mkdir()
    (tmp_path / "report.html").write_text("<!doctype html>\n<h1>Does CQL beat DQN here?</h1>")
    (tmp_path / "figures" / "1-curves-pong.svg").write_text("<svg/>")
    (tmp_path / "summary.md").write_text("my notes")
    with pytest.raises(UserError, match=r"summary\.md"):
        publish({"summary.md": b"new", "report.html": b"new"}, tmp_path)
    (tmp_path / "summary.md").write_text("| dataset | transitions | data's score | ...")
    publish({"summary.md": b"new", "report.html": b"new"}, tmp_path)
    assert set(contents(tmp_path)) == {"summary.md", "report.html", ".report.json"}


@pytest.mark.parametrize("is_first", [True, False])
def test_a_full_disk_leaves_what_was_there(tmp_path, monkeypatch, is_first):
    def write_until_full(path, content):
        if path.name == "b":
            raise OSError(28, "No space left on device")
        write_bytes(path, content)

    if not is_first:
        publish({"a": b"1", "b": b"1"}, tmp_path / "out")
    before, write_bytes = contents(tmp_path), Path.write_bytes
    monkeypatch.setattr(Path, "write_bytes", write_until_full)
    with pytest.raises(OSError, match="No space"):
        publish({"a": b"2", "b": b"2"}, tmp_path / "out")
    assert (contents(tmp_path), (tmp_path / "out").exists()) == (before, not is_first)


def test_curves_hold_unfinished_runs_the_switch_and_whole_legends(add, draw):
    add("cql", [1, 3, None], dataset="a", settings={"online": {"steps": 100}})
    add("W" * 150, [1], dataset="b")
    figure = draw("curves")
    assert (figure.get_figwidth(), [axes.get_title() for axes in figure.axes]) == (5.5, ["a", "b"])
    lines = [line.get_xydata().tolist() for line in figure.axes[0].lines]
    assert lines[:3] == [[[12, 99]], [[12, 99], [24, 2]], [[24, 0], [24, 1]]]
    figure.draw_without_rendering()
    box = figure.legends[0].get_window_extent()
    assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)
    assert box.y1 < figure.axes[0].get_tightbbox().y0


def test_one_evaluation_is_drawn_as_points(add, draw):
    for folder in add("cql", [1, 3]):
        episodes = pd.read_csv(folder / "episodes.csv")
        episodes.query("updates == 24").to_csv(folder / "episodes.csv", index=False)
    [axes] = draw("curves").axes
    assert (len(axes.get_xticks()), sorted(axes.lines[0].get_ydata())) == (0, [1, 3])


@pytest.mark.parametrize(
    ("values", "scale"), [([0.1, 1, 30], "log"), ([0, 0.1, 10], "symlog"), ([1, 2, 5], "linear")]
)
def test_a_numeric_setting_gets_a_numeric_axis(add, draw, values, scale):
    for value in values:
        add("cql", [value], settings={"algo": {"alpha": value}})
    [axes] = draw("sensitivity-algo.alpha").axes
    assert (axes.get_xscale(), list(axes.lines[0].get_xdata())) == (scale, values)


def test_a_report_with_no_finished_run_says_so(add, tmp_path):
    [waiting] = add("dqn", [None])
    for table in waiting.glob("*.csv"):
        table.unlink()
    assert write_report(load_results(waiting), tmp_path / "out").exists()
    add("cql", [None])
    page = write_report(load_results(tmp_path / "runs"), tmp_path / "out", "pdf")
    assert "no run has a final score" in page.read_text(encoding="utf-8")
    assert (tmp_path / "out" / "figures" / "curves.pdf").read_bytes().startswith(b"%PDF")
    with pytest.raises(UserError, match="holds no run folders"):
        load_results(tmp_path / "out")


@pytest.fixture(scope="module")
def odd_report(add_under, tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("odd")
    add = partial(add_under, tmp_path)
    for name in NAMES:
        add("dqn", [-20, -21, -20, -21, -20], dataset=name)
        add("cql", [5, 6, 7, 8, 9], dataset=name)
        add(name, [1], dataset=name)
    results = load_results(tmp_path / "runs")
    return write_report(results, tmp_path / "out").parent


def test_names_stay_text_in_csv_markdown_and_latex(odd_report):
    with (odd_report / "table.csv").open(encoding="utf-8") as file:
        header, *lines = csv.reader(file)
    safe = {"<b>", "'=1+1", *NAMES[2:]}
    assert safe <= set(header) and safe == {line[0] for line in lines[:4]}
    assert {float(line[header.index("CQL")]) for line in lines[:4]} == {7}
    markdown = (odd_report / "table.md").read_text(encoding="utf-8")
    assert all(text in markdown for text in ("&lt;b&gt;", r"50%\_a&amp;b", "**7.0 ± 1.6**"))
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in markdown.splitlines()[:6]} == {9}
    latex = (odd_report / "table.tex").read_text(encoding="utf-8")
    assert all(text in latex for text in (r"\toprule", r"\textbf{7.0}", "$-$20.4"))

    need(shutil.which("pdflatex"), "pdflatex")
    body = r"\input{table}\input{summary}\input{aggregates}After."
    paper = r"\documentclass{article}\begin{document}" + body + r"\end{document}"
    (odd_report / "paper.tex").write_text(paper)
    for name in ("table.tex", "paper.tex"):
        command = ["pdflatex", "-halt-on-error", name]
        done = subprocess.run(command, cwd=odd_report, capture_output=True)
        assert done.returncode == 0, done.stdout[-1500:]


def test_the_page_in_a_browser(odd_report, tmp_path):
    need(shutil.which("chromium"), "chromium")
    # The page allows no scripts, so one beside it reports on what the browser made of it.
    (odd_report / "probe.html").write_text(
        """<iframe src="report.html" width="400" onload="
        const page = this.contentDocument, all = (tags) => [...page.querySelectorAll(tags)];
        document.body.innerText = JSON.stringify({
            answer: all('p')[0].innerText,
            names: all('table:first-of-type')[0].innerText, across: page.body.scrollWidth,
            widths: all('img').map((each) => each.naturalWidth),
            foreign: all('b, script, link').length,
            outside: all('[src]').filter((each) => !each.src.startsWith('data:')).length});
        "></iframe>"""
    )
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += [
        "--disable-background-networking",
        "--disable-component-update",
        "--allow-file-access-from-files",
    ]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path}/profile"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    command = ["chromium", *flags, "--dump-dom", (odd_report / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120).stdout
    seen = json.loads(html.unescape(re.search(r"\{.*\}", dom)[0]))
    assert seen["answer"].startswith("CQL beats DQN on all 4 datasets")
    assert all(name in seen["names"] for name in NAMES)
    assert (seen["foreign"], seen["outside"], len(seen["widths"])) == (0, 0, 4)
    assert (min(seen["widths"]) > 300, seen["across"] <= 400) == (True, True)


def test_the_command_writes_the_promised_files(trained, tmp_path):
    words = ["out=a b", "names={cql:Ours}", "where={updates:24}", "pack=true"]
    run("report", f"runs={trained.folder.parent}", *words, cwd=tmp_path)
    names = {path.name for path in (tmp_path / "a b").iterdir()}
    assert {"report.html", "results.csv", "table.csv", "summary.tex", "runs.zip"} <= names
    [row] = pd.read_csv(tmp_path / "a b" / "results.csv").itertuples()
    assert row[1:7] == ("breakout", "breakout", "cql", "Ours", 0, 24)
    expected = (trained.score, trained.result["normalized_score"], 3)
    assert (row.score, row.normalized_score, row.episodes) == pytest.approx(expected)


def test_a_pack_is_not_put_among_the_runs(tmp_path):
    keys = {"runs": str(tmp_path), "out": str(tmp_path / "report"), "pack": True}
    with pytest.raises(UserError, match="put out beside runs"):
        report(ReportSettings.check(compose("report", keys)))
