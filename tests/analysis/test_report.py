"""Reports on run folders that are copies of a real one, with scores of the test's choosing."""

import csv
import html
import json
import os
import re
import shutil
import subprocess

import pandas as pd
import pytest
from support import need, run

from offline_dqn import UserError, load_results
from offline_dqn.analysis.page import write_report
from offline_dqn.files import json_sha256

NAMES = ["<b>", "=1+1", "50%_a&b", "$x^$ |\\é 日"]


@pytest.fixture
def add(trained, tmp_path):
    def add_runs(algo, scores, first_seed=0, settings=None, root="runs", **facts):
        folders = []
        for seed, score in enumerate(scores, first_seed):
            plan = json.loads((trained.folder / "run.json").read_text())
            plan |= {"game": "pong", "dataset": "data", "data_kind": "replay"} | facts
            plan.setdefault("hash", plan["dataset"])
            plan["dataset_hash"] = json_sha256(plan["hash"])
            plan["settings"] |= {"seed": seed, "algo": {"name": algo}} | (settings or {})
            plan["run_id"] = json_sha256(plan)[:12]
            folder = tmp_path / root / plan["run_id"]
            folder.mkdir(parents=True)
            (folder / "run.json").write_text(json.dumps(plan))
            if score is not None:
                (folder / "result.json").write_text(json.dumps(trained.result | {"score": score}))
                metrics = pd.read_csv(trained.folder / "metrics.csv").assign(score=[99, score])
                metrics.to_csv(folder / "metrics.csv", index=False)
                shutil.copy(trained.folder / "episodes.csv", folder)
            folders.append(folder)
        return folders

    return add_runs


def cql(alpha):
    return {"algo": {"name": "cql", "alpha": alpha}}


def test_only_seeds_are_pooled_and_labels_name_what_differs(add, tmp_path):
    add("dqn", [-21, -19])
    add("cql", [1, 3], settings=cql(1))
    add("cql", [10], settings=cql(0.1))
    add("cql", [7], settings=cql(1) | {"updates": 48})
    add("dqn", [0], hash="other content")
    summary = load_results(tmp_path / "runs").summary.sort_values("score")
    assert summary.label.tolist() == [
        "dqn",
        "dqn",
        "cql algo.alpha=1 updates=24",
        "cql algo.alpha=1 updates=48",
        "cql algo.alpha=0.1 updates=24",
    ]
    assert (summary.score.tolist(), summary.seeds.tolist()) == ([-20, 0, 2, 7, 10], [2, 1, 2, 1, 1])
    assert summary.dataset.nunique() == 2
    first = summary.iloc[0]
    assert (first.score_std, first.normalized_score, first.best_checkpoint_score) == pytest.approx(
        (2**0.5, 0.7 / 35.3, 99)
    )


@pytest.mark.parametrize(
    ("scores", "verdict"),
    [
        ([9, 8, 7, 9, 8], "better"),
        ([-9] * 5, "worse"),
        ([0, 2, 1, 5, 2], "unclear"),
        ([9] * 4, "too few runs"),
    ],
)
def test_verdicts(add, tmp_path, scores, verdict):
    add("dqn", [0, 1, 2, 3, 4])
    add("cql", scores)
    [row] = load_results(tmp_path / "runs").comparisons.itertuples()
    assert (row.verdict, row.difference) == (verdict, pytest.approx(sum(scores) / len(scores) - 2))


def test_another_pair_several_folders_and_unequal_budgets(add, tmp_path):
    add("bc", [1, 1], root="a")
    add("iql", [4], settings={"updates": 5}, root="b")
    shutil.copytree(tmp_path / "a", tmp_path / "b" / "copy")
    folders = [tmp_path / "a", tmp_path / "b"]
    [row] = load_results(folders, method="iql", baseline="bc").comparisons.itertuples()
    assert (row.difference, row.baseline_runs, row.also_differ_in) == (3, 2, "updates")
    with pytest.raises(UserError, match="did you mean 'iql'"):
        load_results(folders, method="iqn")


def test_kinds_of_data_are_not_aggregated_and_no_game_is_dropped(add, tmp_path):
    for algo, bonus in (("dqn", 0), ("cql", 5)):
        scores = [bonus, bonus + 1, bonus + 2]
        add(algo, scores, dataset="a")
        add(algo, scores, dataset="b", game="boxing")
        add(algo, scores, dataset="c", game="tetris")
        add(algo, scores, dataset="d", data_kind="fixed policy")
    add("bc", [1, 2, 3], dataset="a")
    results = load_results(tmp_path / "runs")
    iqm = results.aggregates.query("statistic == 'IQM'").set_index(["group", "label"]).sort_index()
    assert iqm.runs.tolist() == [3, 3, 3, 6, 6]
    assert iqm.value.isna().tolist() == [False, False, True, False, False]  # bc has no runs on b
    assert results.comparisons.verdict.value_counts().to_dict() == {"too few runs": 4, "better": 1}
    assert "tetris" in set(results.summary.game)
    assert "human score: tetris" in write_report(results, tmp_path / "out").read_text(
        encoding="utf-8"
    )


def test_settings_are_chosen_on_tuning_seeds_and_reported_on_the_others(add, tmp_path):
    add("cql", [9, 1, 1], settings=cql(1))
    add("cql", [5, 20, 20], settings=cql(4))
    add("dqn", [0, -2, -4])
    results = load_results(tmp_path / "runs", tuning_seeds=[0])
    assert results.summary[["label", "seeds", "score"]].values.tolist() == [
        ["cql", 2, 1],
        ["dqn", 2, -3],
    ]
    assert results.chosen[["chosen", "settings_tried"]].values.tolist() == [
        ["cql algo.alpha=1", 2],
        ["dqn", 1],
    ]
    assert results.sensitivity[["value", "score"]].values.tolist() in (
        [[1, 11 / 3], [4, 15]],
        [[4, 15], [1, 11 / 3]],
    )
    assert results.expected_best.query(
        "algo == 'cql'"
    ).expected_best_score.tolist() == pytest.approx([28 / 3, 15])
    assert "Sensitivity" in write_report(results, tmp_path / "out", "pdf").read_text(
        encoding="utf-8"
    )
    assert {path.read_bytes()[:4] for path in (tmp_path / "out" / "figures").iterdir()} == {b"%PDF"}


def test_a_sweep_over_the_amount_of_data_gets_a_line_for_each_way_of_picking(add, tmp_path):
    def subset(fraction, pick):
        return {"subset": {"fraction": fraction, "pick": pick, "seed": 0}}

    add("cql", [10, 12])
    add("cql", [1, 3], settings=subset(0.1, "spread"))
    add("cql", [-20], settings=subset(0.1, "first"))
    add("dqn", [5], settings=subset(0.1, "spread"))
    add("cql", [7], settings=subset(0.5, "spread"), dataset="other")
    results = load_results(tmp_path / "runs")
    assert results.sensitivity[["dataset", "label", "value", "score", "seeds"]].values.tolist() == [
        ["data (first)", "cql", 0.1, -20, 1],
        ["data (first)", "cql", 1, 11, 2],
        ["data (spread)", "cql", 0.1, 2, 2],
        ["data (spread)", "cql", 1, 11, 2],
    ]
    write_report(results, tmp_path / "out", "svg")
    assert list((tmp_path / "out" / "figures").glob("*-sensitivity-subset.fraction.svg"))


def test_failed_unfinished_unreadable_and_missing_runs_are_shown(add, tmp_path):
    _, failed, _, broken = add("cql", [1, None, None, 2])
    add("dqn", [0, 0])
    (failed / "status.json").write_text(
        json.dumps({"state": "failed", "updates": 3, "error": "it <died>"})
    )
    (broken / "result.json").write_text("{")
    results = load_results(tmp_path / "runs")
    assert sorted(results.problems.status) == ["failed", "missing", "unfinished", "unreadable"]
    assert "it &lt;died&gt;" in write_report(results, tmp_path / "out").read_text(encoding="utf-8")
    assert len(results.episodes.run.unique()) == 3


def test_a_report_with_no_finished_run_says_so(add, tmp_path):
    add("cql", [None])
    page = write_report(load_results(tmp_path / "runs"), tmp_path / "out").read_text(
        encoding="utf-8"
    )
    assert "unfinished" in page
    with pytest.raises(UserError, match="holds no run folders"):
        load_results(tmp_path / "out")


@pytest.fixture
def odd_report(add, tmp_path):
    for name in NAMES:
        add("dqn", [0, 1, 0, 1, 0], dataset=name)
        add("cql", [5, 6, 7, 8, 9], dataset=name)
        add(name, [1], dataset=name)
    return write_report(load_results(tmp_path / "runs"), tmp_path / "out").parent


def test_names_stay_text_in_csv_markdown_and_latex(odd_report):
    with (odd_report / "results.csv").open(encoding="utf-8") as file:
        assert {row["dataset"] for row in csv.DictReader(file)} == {"<b>", "'=1+1", *NAMES[2:]}
    markdown = (odd_report / "summary.md").read_text(encoding="utf-8")
    assert ("&lt;b&gt;" in markdown, r"50%\_a&amp;b" in markdown) == (True, True)
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in markdown.splitlines()} == {11}

    need(shutil.which("pdflatex"), "pdflatex")
    body = r"\input{summary}\input{aggregates}After."
    paper = r"\documentclass{article}\begin{document}" + body + r"\end{document}"
    (odd_report / "paper.tex").write_text(paper)
    for name in ("summary.tex", "paper.tex"):
        done = subprocess.run(
            ["pdflatex", "-halt-on-error", name], cwd=odd_report, capture_output=True
        )
        assert done.returncode == 0, done.stdout[-1500:]


def test_the_page_in_a_browser(odd_report, tmp_path):
    need(shutil.which("chromium"), "chromium")
    # The page allows no scripts, so one beside it reports on what the browser made of it.
    (odd_report / "probe.html").write_text(
        """<iframe src="report.html" width="1200" onload="
        const page = this.contentDocument, all = (tags) => [...page.querySelectorAll(tags)];
        document.body.innerText = JSON.stringify({
            answer: all('p')[0].innerText, names: all('h3').map((each) => each.innerText),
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
    assert seen["answer"].startswith("Yes.")
    assert sorted(seen["names"]) == sorted(NAMES)
    assert (seen["foreign"], seen["outside"], len(seen["widths"])) == (0, 0, 5)
    assert min(seen["widths"]) > 300


def test_the_command_writes_the_promised_files(trained, tmp_path):
    run("report", f"runs={trained.folder.parent}", "out=a b", cwd=tmp_path)
    names = {path.name for path in (tmp_path / "a b").iterdir()}
    assert {"report.html", "results.csv", "summary.csv", "summary.md", "summary.tex"} <= names
    [row] = pd.read_csv(tmp_path / "a b" / "results.csv").itertuples()
    assert (row.dataset, row.game, row.algo, row.seed, row.updates) == (
        "breakout",
        "breakout",
        "cql",
        0,
        24,
    )
    assert (row.score, row.normalized_score) == pytest.approx(
        (trained.score, trained.result["normalized_score"])
    )
