"""The examples, run as the docs tell users to run them."""

import re
import shutil

import pandas as pd
import pytest
from support import ROOT, interrupted, mdp_stacks, quick_fit

from offline_dqn import UserError, load_policy, load_results
from offline_dqn.agents.registry import algorithm_class
from offline_dqn.cli.sweep import train_command

EXAMPLES = ROOT / "examples"


def test_the_algorithm_in_the_docs_trains_and_logs_its_term(breakout, tmp_path):
    docs = (ROOT / "docs" / "algorithms.md").read_text(encoding="utf-8")
    folder = tmp_path / "mine" / "algo"
    folder.mkdir(parents=True)
    for language, name in (("python", "small.py"), ("yaml", "small.yaml")):
        [listing] = re.findall(rf"```{language}\n(.*?)```", docs, re.DOTALL)
        (folder / name).write_text(listing)
    words = ["algo=small", f"dataset={breakout.path}", "updates=8", "eval.episodes=0", "threads=1"]
    train_command(["--config-dir", str(folder.parent), *words, f"out={tmp_path}/runs"])
    assert load_results(tmp_path / "runs").curves["size"].max() > 0


def test_own_algorithms_train_and_report_and_only_a_real_edit_makes_a_new_run(breakout, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "mine")
    words = ["algo=munchausen", f"dataset={breakout.path}", "updates=8", "eval.episodes=0"]
    train_command(["--config-dir", f"{tmp_path}/mine", *words, f"out={tmp_path}/runs", "threads=1"])
    sarsa = algorithm_class({"source": f"{EXAMPLES}/algo/sarsa.py:Sarsa"})
    quick_fit(breakout, tmp_path / "runs", sarsa, monte_carlo_share=0.5)
    source = tmp_path / "mine" / "algo" / "munchausen.py"
    for line, runs in (("# edited\n", 2), ("EDITED = True\n", 3)):
        source.write_text(source.read_text() + line)
        kind = algorithm_class({"source": f"{source}:Munchausen"})
        quick_fit(breakout, tmp_path / "runs", kind, temperature=0.03, scale=0.9, updates=8)
        assert len(list(tmp_path.glob("runs/*/result.json"))) == runs
    results = load_results(tmp_path / "runs")
    assert {"bonus", "optimism"} <= set(results.curves)

    folders = results.runs.set_index("algo").folder
    assert load_policy(folders["munchausen"].iloc[0])(mdp_stacks()).shape == (3,)
    with pytest.raises(UserError, match=r"algorithm=FILE\.py:Sarsa"):
        load_policy(folders["sarsa"])


def test_the_example_encoder_trains_and_an_algorithm_that_would_ignore_it_refuses(mdp, tmp_path):
    network = f"{EXAMPLES}/network/strided.py:Strided"
    trained = quick_fit(mdp, tmp_path, network=network, updates=2, batch_size=4)
    assert load_policy(trained.folder, network=network).network.encoder.width == 256
    sarsa = algorithm_class({"source": f"{EXAMPLES}/algo/sarsa.py:Sarsa"})
    with pytest.raises(UserError, match="no use of network"):
        quick_fit(mdp, tmp_path, sarsa, network=network, monte_carlo_share=0.5)


def test_own_network_and_optimiser_learn_the_logged_value_and_resume(mdp, tmp_path):
    sarsa = algorithm_class({"source": f"{EXAMPLES}/algo/sarsa.py:Sarsa"})
    settings = {"monte_carlo_share": 0.5, "updates": 240, "gamma": 0.9, "n_step": 1}
    settings |= {"target": {"sync_updates": 16}, "optimizer": {"final_lr_fraction": 0}}
    whole = quick_fit(mdp, tmp_path / "whole", sarsa, **settings)
    # Of the logged plays that go on from the start, three earn 0.81, one -0.9 and one nothing.
    assert whole.policy.decide(mdp_stacks())[1][0, 0] == pytest.approx((2.43 - 0.9) / 5, abs=0.08)
    assert "optimism" in pd.read_csv(whole.folder / "metrics.csv")
    interrupted(lambda: quick_fit(mdp, tmp_path / "b", sarsa, checkpoint_seconds=0, **settings), 16)
    resumed = quick_fit(mdp, tmp_path / "b", sarsa, **settings)
    assert resumed.result["weights_sha256"] == whole.result["weights_sha256"]
