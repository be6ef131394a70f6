"""Reports on runs that `train` itself made."""

import shlex

import pytest
from support import ROOT, collect_file

from offline_dqn import fit, load_results
from offline_dqn.analysis.methods import methods
from offline_dqn.cli.sweep import train_command
from offline_dqn.runs.folder import RunFolder

QUICK = {"updates": 4, "threads": 1, "progress": False, "batch_size": 4}


def test_a_run_on_several_games_has_a_row_for_each_beside_single_game_runs(breakout, tmp_path):
    short = {"protocol.max_episode_steps": 160, "emulators": 1}
    pong = collect_file(tmp_path / "pong.h5", game="pong", policy="random", steps=160, **short)
    for data in (breakout, [breakout, pong]):
        fit(data, out=tmp_path / "runs", eval={"episodes": 1, "points": 1}, **QUICK)
    results = load_results(tmp_path / "runs", method="cql games=2", baseline="CQL")
    assert results.summary[["dataset", "game", "label", "seeds"]].values.tolist() == [
        ["breakout", "breakout", "CQL", 1],
        ["breakout", "breakout", "CQL games=2", 1],
        ["pong", "pong", "CQL games=2", 1],
    ]
    scores = results.runs.set_index(["label", "game"]).score["CQL games=2"]
    assert scores["pong"] < 0 <= scores["breakout"]
    assert results.comparisons[["scope", "baseline"]].values.tolist() == [["breakout", "CQL"]]


def test_the_methods_commands_repeat_exactly_the_runs(tmp_path):
    data = collect_file(tmp_path / "a, b é.h5", env="CartPole-v1", policy="random", steps=300)
    keys = QUICK | {"out": tmp_path / "runs", "eval": {"episodes": 2, "points": 2, "holdout": 0.2}}
    for seed in (0, 1):
        fit(data, algo="cql", alpha=0.5, head="quantile", seed=seed, **keys)
    fit(data, algo="bc", subset={"fraction": 0.5, "pick": "best"}, **keys)
    fit(data, algo="calql", online={"steps": 64, "warmup_steps": 16, "emulators": 2}, **keys)
    own = ["--config-dir", str(ROOT / "examples"), "algo=munchausen", "eval.episodes=1"]
    train_command([*own, f"dataset={data.path}", "updates=4", "threads=1", f"out={keys['out']}"])
    results = load_results(keys["out"])
    assert results.runs.holdout_agreement.notna().sum() == 4

    commands = [shlex.split(command)[3:] for command in methods(results).commands]
    folders = [f for words in commands for f in train_command([*words, f"out={keys['out']}"])]
    assert len(commands) == 4
    assert sorted(str(folder.path) for folder in folders) == sorted(results.runs.folder)


def test_scores_at_another_epsilon_get_a_row_of_their_own(add, tmp_path):
    first, _ = add("cql", [1, 3])
    rescored = {"updates": 24, "game": "pong", "epsilon": 0.05, "emulator_seed": 0, "score": -7}
    RunFolder(first).add_episodes([rescored])
    summary = load_results(tmp_path / "runs").summary.set_index("label")
    assert summary.score.to_dict() == pytest.approx({"CQL": 2, "CQL eval.epsilon=0.05": -7})
