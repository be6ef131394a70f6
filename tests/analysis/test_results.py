"""Which runs are pooled, compared, chosen and named."""

import json
import shutil

import pytest
from support import ROOT

from offline_dqn import UserError, load_results
from offline_dqn.analysis.findings import findings
from offline_dqn.analysis.methods import methods
from offline_dqn.analysis.packs import packed
from offline_dqn.runs.folder import RunFolder

LOW, MIDDLE, HIGH = ([base + n for n in range(5)] for base in (-20, 0, 15))


@pytest.fixture
def load(tmp_path):
    return lambda **keys: load_results(tmp_path / "runs", **keys)


def alpha(value, **others):
    return {"algo": {"alpha": value}} | others


def rows(table, *columns):
    return table[list(columns)].values.tolist()


def headline(results):
    return [finding.text for finding in findings(results)]


def test_only_seeds_are_pooled_and_labels_name_what_differs_within_an_algorithm(add, load):
    add("dqn", [-21, -19])
    add("bc", [5], settings={"dueling": False})
    add("cql", [1, 3], settings=alpha(1))
    add("cql", [10], settings=alpha(0.1))
    add("cql", [7], settings=alpha(1, updates=48))
    add("dqn", [0], hash="other content")
    summary = load().summary.sort_values("score")
    assert rows(summary, "label", "score", "seeds") == [
        ["DQN", -20, 2],
        ["DQN", 0, 1],
        ["CQL alpha=1 updates=24", 2, 2],
        ["BC", 5, 1],
        ["CQL alpha=1 updates=48", 7, 1],
        ["CQL alpha=0.1 updates=24", 10, 1],
    ]
    assert summary.dataset.nunique() == 2
    first = summary.iloc[0]
    expected = (2**0.5, 0.7 / 35.3, 99)
    assert (first.score_std, first.normalized_score, first.best_checkpoint_score) == pytest.approx(
        expected
    )


def test_other_code_or_another_epsilon_is_another_row(add, load):
    add("cql", [1])
    add("cql", [2], code={"CQL": 2})
    add("dqn", [3])
    add("dqn", [4], settings={"eval": {"epsilon": 0.05}})
    labels = load().summary.label.tolist()
    assert labels[:2] == ["DQN", "DQN eval.epsilon=0.05"]
    assert [label[:9] for label in labels[2:]] == ["CQL code="] * 2


def test_a_users_algorithm_is_not_pooled_with_one_whose_name_it_has(add, load):
    add("bc", [1])
    add("BC", [2], 1)
    assert rows(load().summary, "label", "score") == [["bc", 1], ["BC", 2]]


def test_identical_runs_are_never_more_seeds(add, load, tmp_path):
    for pick in ("spread", "first", "last"):
        add("cql", [1, 2], settings={"subset": {"pick": pick}})
    shutil.copytree(tmp_path / "runs", tmp_path / "copy")
    results = load_results([tmp_path / "runs", tmp_path / "copy"])
    assert rows(results.summary, "seeds", "score") == [[2, 1.5]]
    assert results.notes == ["Not counted, as repeats of others: 4 runs."]
    assert rows(load(tuning_seeds=[0]).summary, "seeds", "score") == [[1, 2]]


def test_runs_that_differ_only_in_how_often_they_played_pool(add, load):
    add("cql", [1], settings={"eval": {"episodes": 2, "points": 2}})
    add("cql", [50], settings={"eval": {"episodes": 1, "points": 2}})
    [folder] = add("cql", [3], 1, settings={"eval": {"episodes": 3, "points": 4}})
    evaluated = {"updates": 24, "game": "pong", "epsilon": 0.001, "emulator_seed": 7, "score": 11}
    RunFolder(folder).add_episodes([evaluated])
    results = load()
    assert rows(results.summary, "seeds", "score", "fewest_episodes", "most_episodes") == [
        [2, 3, 2, 4]
    ]
    assert "the mean of 2 to 4 episodes" in methods(results).paragraphs["Evaluation"]


def test_links_and_packs_are_read_as_folders_are(add, load, tmp_path):
    add("cql", [1])
    [elsewhere] = add("cql", [3], 1, root="elsewhere")
    (tmp_path / "runs" / "link").symlink_to(elsewhere)
    (tmp_path / "runs" / "loop").symlink_to(tmp_path / "runs")
    assert rows(load().summary, "seeds", "score") == [[2, 2]]

    pack = tmp_path / "stored" / "runs.zip"
    pack.parent.mkdir()
    pack.write_bytes(packed([tmp_path / "runs"]))
    for roots in (pack, pack.parent, [pack, tmp_path / "runs"]):
        assert load_results(roots).summary.equals(load().summary)
        assert len(load_results(roots).episodes) == len(load().episodes) > 0
    pack.write_bytes(pack.read_bytes()[:-30])
    with pytest.raises(UserError, match=r"runs\.zip is damaged"):
        load_results(pack)
    assert load_results([pack, elsewhere]).problems.status.tolist() == ["unreadable"]


@pytest.mark.parametrize(
    ("scores", "verdict"),
    [
        ([9, 8, 7, 9, 8], "better"),
        ([-9] * 5, "worse"),
        ([0, 2, 1, 5, 2], "unclear"),
        ([9] * 4, "too few runs"),
    ],
)
def test_verdicts(add, load, scores, verdict):
    add("dqn", MIDDLE)
    add("cql", scores)
    [row] = load().comparisons.itertuples()
    assert (row.verdict, row.difference) == (verdict, pytest.approx(sum(scores) / len(scores) - 2))


def test_the_headline_tells_of_losses_too_and_the_table_bolds_ties(add, load):
    for dataset, cloning in (("a", HIGH), ("b", [0.5, 1, 2, 3, 4])):
        for algo, scores in (("dqn", LOW), ("cql", MIDDLE), ("bc", cloning)):
            add(algo, scores, dataset=dataset)
    add("iql", HIGH, dataset="b")
    results = load()
    first, second, third = headline(results)
    assert (
        first == "CQL beats DQN on both datasets, and in aggregate over 2 datasets of replay data."
    )
    assert second.startswith("BC beats CQL on a")
    assert "cannot tell CQL from BC on b" in second
    assert third == "IQL beats CQL on b (17.0 against 2.0)."
    bold = [
        [name for name, cell in row.cells.items() if cell.bold] for row in results.main_table.rows
    ]
    assert bold[:2] == [["BC"], ["IQL"]]
    without = load(algos=["cql", "bc"], datasets="b")
    assert [cell.bold for cell in without.main_table.rows[0].cells.values()] == [True, True, False]
    assert headline(load(algos="cql")) == ["Nothing could be compared: only CQL has scores."]


def test_another_pair_several_folders_and_unequal_budgets(add, tmp_path):
    add("bc", [1, 1], root="a")
    add("iql", [4], settings={"updates": 6}, root="b")
    add("dqn", [0], root="b")
    folders = [tmp_path / "a", tmp_path / "b"]
    [row] = load_results(folders, method="iql", baseline="bc").comparisons.itertuples()
    assert (row.difference, row.baseline_runs, row.also_differ_in) == (3, 2, "updates")
    for keys in ({}, {"method": "IQL", "baseline": ["dqn", "BC"]}):
        found = load_results(folders, **keys).comparisons
        assert rows(found, "method", "baseline") == [["IQL", "DQN"], ["IQL", "BC"]]
    with pytest.raises(UserError, match="did you mean 'iql'"):
        load_results(folders, method="iqk")


def test_users_filter_order_and_name_rows(add, load):
    for dataset in ("pong-a-v0", "pong-b-v0", "pong-c-v0"):
        add("dqn", [0], dataset=dataset)
        for value in (1, 10, 2):
            add("cql", [value], settings=alpha(value), dataset=dataset)
    assert load().labels == ["DQN", "CQL alpha=1", "CQL alpha=2", "CQL alpha=10"]
    names = {"cql": "Ours", "pong-a-v0": "A"}
    table = load(algos=["cql alpha=2", "dqn"], datasets=["pong-c", "*-a-*"], names=names).table
    assert table.columns.tolist() == ["dataset", "data's score", "Ours", "DQN"]
    assert rows(table[:2], "dataset", "Ours") == [["pong-c-v0", 2], ["A", 2]]
    assert load(where={"alpha": [1, 2]}, names=names).labels == [
        "DQN",
        "Ours alpha=1",
        "Ours alpha=2",
    ]
    results = load(
        algos=["CQL alpha=1", "CQL alpha=10"],
        names=["weak", "strong"],
        method="strong",
        baseline="weak",
    )
    assert set(results.comparisons.difference[results.comparisons.datasets == 1]) == {9}
    for keys, message in (
        ({"names": {"cql alpha=1": "DQN"}}, "two rows the name 'DQN'"),
        ({"names": {"cql": "DQN"}, "where": {"alpha": 1}}, "two rows the name 'DQN'"),
        ({"names": ["one"]}, "one for each of algos"),
        ({"where": {"alfa": 1}}, "unknown key of where"),
        ({"where": {"updates": 1}}, "no run passes"),
        ({"datasets": "pong-d"}, "unknown entry of datasets"),
    ):
        with pytest.raises(UserError, match=message):
            load(**keys)


def test_kinds_of_data_are_not_aggregated_and_no_game_is_dropped(add, load):
    for algo, scores in (("dqn", [0, 1, 2]), ("cql", [15, 16, 17])):
        add(algo, scores, dataset="a")
        add(algo, scores, dataset="b")
        add(algo, scores, dataset="c", game="CartPole-v1", protocol={"env": "CartPole-v1"})
        add(algo, scores, dataset="d", data_kind="fixed policy")
    results = load()
    iqms = results.aggregates.query("statistic == 'IQM' and label == 'CQL'")
    assert rows(iqms, "group", "runs") == [["fixed policy data", 3], ["replay data", 6]]
    assert results.comparisons.verdict.value_counts().to_dict() == {"too few runs": 4, "better": 1}
    assert results.table.set_index("dataset").CQL["c"] == 16
    assert results.notes == ["In no aggregate, for want of a human score: CartPole-v1."]


def test_adding_runs_never_blanks_a_figure(add, load):
    def figures(results):
        gaps = results.comparisons.dropna(subset="difference_low")
        found = rows(results.aggregates.dropna(), "value", "low", "high")
        return set(map(tuple, found + rows(gaps, "difference", "difference_low", "verdict")))

    for dataset in "ab":
        add("dqn", LOW, dataset=dataset, settings={"n_step": 3})
        add("cql", MIDDLE, dataset=dataset)
    before = figures(load())
    add("iql", [1], dataset="a")
    add("dqn", [-5], dataset="a")
    add("cql", [1], dataset="c")
    add("dqn", [0], dataset="c", settings={"n_step": 3})
    add("cql", HIGH, dataset="d")
    add("bc", [0], dataset="e", settings={"eval": {"episodes": 0}})
    results = load()
    assert len(before) >= 8
    assert before <= figures(results)
    assert results.aggregates.value.notna().all()
    assert set(results.problems.status) == {"missing"}
    assert results.notes == ["No score for 1 finished run: eval.episodes=0."]


def test_settings_are_chosen_on_tuning_seeds_and_reported_on_the_others(add, load):
    [trial, *_] = add("cql", [9, 1, 1], settings=alpha(1))
    add("cql", [5, 20, 20], settings=alpha(4))
    [diverged] = add("cql", [None], settings=alpha(50))
    add("dqn", [0, -2, -4])
    for number, folder in enumerate([trial, diverged, trial, trial]):
        RunFolder(folder).note_trial("search", number)
    results = load(tuning_seeds=[0])
    assert rows(results.summary, "label", "seeds", "score") == [["DQN", 2, -3], ["CQL", 2, 1]]
    assert rows(results.chosen, "chosen", "settings_tried") == [["cql algo.alpha=1", 3], ["dqn", 1]]
    assert "CQL 3 (in 4 search trials)" in methods(results).paragraphs["Tuning budget"]
    assert sorted(rows(results.sensitivity, "value", "score")) == [[1, 11 / 3], [4, 15]]
    best = results.expected_best.query("algo == 'cql'").expected_best_score
    assert best.tolist() == pytest.approx([28 / 3, 15])


def test_settings_and_checkpoints_are_chosen_without_the_emulator(add, load):
    add("cql", [1, 3], settings=alpha(1), held_out=(0.9, 0.8))
    add("cql", [10, 10], settings=alpha(4), held_out=(0.5, 0.6))
    [row] = load().choices.itertuples()
    assert (row.by, row.chosen, row.chosen_updates) == ("holdout_agreement", "cql algo.alpha=1", 12)
    assert (row.chosen_checkpoint_score, row.final_score, row.best_settings_score) == (99, 2, 10)
    results = load(choose_by="holdout_agreement")
    assert rows(results.summary, "label", "score", "chosen_checkpoint_score") == [["CQL", 2, 99]]
    assert sorted(results.runs.holdout_agreement) == [0.6, 0.6, 0.8, 0.8]
    with pytest.raises(UserError, match="no finished run has fqe_value_at_starts"):
        load(choose_by="fqe_value_at_starts")


def test_a_sweep_over_the_amount_of_data_gets_a_line_for_each_way_of_picking(add, load):
    def subset(fraction, pick):
        return {"subset": {"fraction": fraction, "pick": pick}}

    add("cql", [10, 12])
    add("cql", [1, 3], settings=subset(0.1, "spread"))
    add("cql", [-20], settings=subset(0.1, "first"))
    add("dqn", [5], settings=subset(0.1, "spread"))
    add("cql", [7], settings=subset(0.5, "spread"), dataset="other")
    assert rows(load().sensitivity, "dataset", "label", "value", "score", "seeds") == [
        ["data (first)", "cql", 0.1, -20, 1],
        ["data (first)", "cql", 1, 11, 2],
        ["data (spread)", "cql", 0.1, 2, 2],
        ["data (spread)", "cql", 1, 11, 2],
    ]


def test_odd_runs_are_listed_and_sink_nothing(add, load):
    _, failed, _, cut, not_a_number, hollow = add("cql", [1, None, None, 2, 2, 2])
    add("dqn", [0, 0])
    RunFolder(failed).set_status("failed", 3, "it died")
    (cut / "result.json").write_text("{")
    result = json.loads((not_a_number / "result.json").read_text())
    (not_a_number / "result.json").write_text(json.dumps(result | {"score": float("nan")}))
    plan = json.loads((hollow / "run.json").read_text())
    (hollow / "run.json").write_text(json.dumps(plan | {"whole": None}))
    results = load()
    assert sorted(results.problems.status) == [
        "failed",
        "missing",
        "unfinished",
        *["unreadable"] * 3,
    ]
    assert rows(results.summary, "seeds", "score") == [[2, 0], [1, 1]]


def test_a_run_with_odd_tables_sinks_nothing(add, load):
    _, searched, endless, own_metrics = add("cql", [1, 2, 2, 3])
    (searched / "trials.json").write_text('{"search": 3}')
    (endless / "metrics.csv").write_text(f"updates,loss\n{10**30},1\n")
    (own_metrics / "metrics.csv").write_text("updates,episodes,label,run\n24,7,8,9\n")
    results = load()
    assert list(results.problems.status) == ["unreadable"] * 2
    assert rows(results.curves.dropna(subset="metric_run"), "score", "metric_label") == [[3, 8]]
    assert "mean of 1 episode " in methods(results).paragraphs["Evaluation"]


def test_two_settings_of_a_baseline_meet_once(add, load):
    add("dqn", HIGH, settings={"n_step": 3})
    add("dqn", LOW, settings={"n_step": 1})
    assert headline(load()) == ["DQN n_step=3 beats DQN n_step=1 on data (17.0 against −18.0)."]


def test_the_command_for_rainbow_without_noise_says_so(add, load):
    add("rainbow", [1])
    assert " noisy=false " in methods(load()).commands[0]


def test_the_stored_benchmark_is_a_few_files():
    stored = ROOT / "benchmarks" / "runs"
    assert {path.name for path in stored.glob("*/*")} == {"runs.zip"}
    results = load_results(next(stored.iterdir()))
    assert results.runs.reported.all()
