"""Scores from a CSV file, as people and spreadsheets write it."""

import pytest

from offline_dqn import UserError, load_results
from offline_dqn.analysis import tables
from offline_dqn.analysis.findings import findings
from offline_dqn.analysis.page import write_report

PLAIN = "dataset,algo,seed,score\npong-a,CQL,,3.5\npong-a,My net,0,-1.5\npong-a,My net,1,4068.25\n"


@pytest.fixture
def read(tmp_path):
    def results(text, runs=None, **keys):
        (tmp_path / "s.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_results(runs, scores=tmp_path / "s.csv", **keys)

    return results


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.replace(",", ", "),
        PLAIN.replace(",", ";").replace(".", ","),
        "sep=;\n" + PLAIN.replace(",", ";").replace(".", ",").replace("4068", "4.068"),
        "Table 2: scores,,,\n,,,\n" + PLAIN.replace("\n", "\n\n,,,\n"),
        PLAIN.replace("dataset,algo,seed,score", "DataSet,Algorithm,SEED, Score "),
        PLAIN.replace("4068.25", '"4,068.25"').replace("-1", "−1").replace(",0,", ",0.0,"),
        PLAIN.replace("pong-a,My net,1", "Pong-A,my  NET,1").replace("3.5", "3.5 ± 0.5"),
        PLAIN + PLAIN + "pong-a,other,,n/a\n",
    ],
)
def test_a_file_as_it_is_saved_gives_the_same_table(read, text):
    table = read(text).table.set_index("dataset")
    assert table.loc["pong-a"].dropna().to_dict() == {
        "CQL (outside)": 3.5,
        "My net (outside)": 2033.375,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dataset,algo\na,b\n", "no column named score"),
        ("dataset,algo,score\n", "holds no scores"),
        ("dataset,algo,score,Score\na,b,1,2\n", "two columns for score"),
        ("dataset,algo,score\na,b,high\n", "line 2: 'high' is not a number"),
        ("dataset,algo,score\na,b,1e999\n", "line 2: '1e999' is not a number"),
        ("dataset,algo,score\na,b,3,5\n", "line 2 has more cells"),
        ('dataset,algo,score\na,b,"4,068"\n', "could be 4068 or 4.068"),
        ("dataset;algo;score\na;b;1,5\na;c;1.5\n", "line 3 has a decimal point and line 2"),
        ("dataset,algo,score\n,b,1\n", "line 2 has a score but no dataset"),
        ("dataset,algo,score\na,b,1\na,b,2\n", "lines 2 and 3 both give b on a"),
        ("dataset,algo,seed,score\na,b,0,1\na,b,,2\n", "both a mean and single runs"),
        ("dataset,algo,seed,score\na,b,x,1\n", "seed 'x' is not a whole number"),
        (PLAIN.replace("net", "né").encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused_with_the_cause(read, text, message):
    with pytest.raises(UserError, match=rf"s\.csv.*{message}"):
        read(text)


def test_outside_runs_get_a_verdict_and_a_bare_mean_gets_none(add, read, tmp_path):
    add("cql", [10, 11, 12, 13, 14], dataset="pong-a-v0")
    lines = ["dataset,algo,seed,score", "pong-a,cql,,30", "qbert,cql,,8166", "pong-a,dt,,"]
    results = read("\n".join(lines + [f"pong-a,dqn,{n},{n}" for n in range(5)]), tmp_path / "runs")
    assert results.labels == ["CQL", "DQN (outside)", "CQL (outside)"]
    assert results.comparisons.verdict.tolist() == ["better", "no verdict"]
    assert "a bare mean gets no verdict" in findings(results)[1].text
    assert results.runs.normalized_score.notna().all()
    assert results.notes == [
        "s.csv: left out 1 line with no score, from line 4.",
        "No run used qbert, so those outside scores stand alone.",
    ]


def test_our_own_results_come_back_as_they_were_and_never_count_twice(add, read, tmp_path):
    for dataset in ("a", "=b"):
        for alpha in (1, 4):
            add("cql", [alpha, 2.125, None], settings={"algo": {"alpha": alpha}}, dataset=dataset)
    ours = load_results(tmp_path / "runs")
    again = read(tables.csv(ours.runs))
    assert again.labels == [f"{label} (outside)" for label in ours.labels]
    assert again.table.values.tolist() == ours.table.values.tolist()
    assert write_report(again, tmp_path / "out").exists()
    assert read(tables.csv(ours.runs), tmp_path / "runs").table.equals(ours.table)
