import os
import shutil
import subprocess
import sys
import time
import types
from concurrent.futures import BrokenExecutor
from importlib.machinery import ModuleSpec

import numpy as np
import pytest
import torch
from pandas import DataFrame
from support import collect_file, interrupted, mdp_episodes, quick_fit

from offline_dqn import UserError, load_dataset
from offline_dqn.cli.config import compose
from offline_dqn.envs.protocol import Protocol
from offline_dqn.export import export
from offline_dqn.runs.folder import RunFolder, score_line
from offline_dqn.runs.policies import load_policy
from offline_dqn.runs.reading import read_run
from offline_dqn.runs.settings import EvaluateSettings, ExportSettings, TrainSettings
from offline_dqn.runs.tables import read_rows
from offline_dqn.storage.episode import Header
from offline_dqn.storage.writer import write_dataset
from offline_dqn.training import rescoring, scoring
from offline_dqn.training.evaluation import evaluate_policy
from offline_dqn.training.learner import Learner
from offline_dqn.training.offline import Run
from offline_dqn.training.plan import plan_run

ENCODER = """
from torch import nn

class Narrow(nn.Sequential):
    def __init__(self, shape):
        super().__init__(nn.Linear(shape[0], 5), nn.Tanh())
"""


def evaluate(policy, **keys):
    keys = {"policy": str(policy), "device": "cpu"} | keys
    rescoring.evaluate(EvaluateSettings.check(compose("evaluate", keys)))


def test_other_eval_keys_only_evaluate_and_give_what_a_new_run_would(
    cartpole, tmp_path, monkeypatch
):
    asked = {"episodes": 5, "epsilon": 0.3, "interim_episodes": 3, "points": 2}
    fresh = quick_fit(cartpole, tmp_path / "a", eval=asked)
    first = quick_fit(cartpole, tmp_path / "b", eval={"episodes": 2, "points": 2})
    monkeypatch.setattr(Learner, "__init__", None)
    again = quick_fit(cartpole, tmp_path / "b", eval=asked)
    assert (again.folder, again.result["episode_scores"]) == (
        first.folder,
        fresh.result["episode_scores"],
    )
    assert (again.folder / "metrics.csv").read_text() == (fresh.folder / "metrics.csv").read_text()
    assert DataFrame(read_run(again.folder).episodes).equals(
        DataFrame(read_run(fresh.folder).episodes)
    )

    monkeypatch.setattr(scoring, "_play", None)
    assert quick_fit(cartpole, tmp_path / "b", eval={"episodes": 2, "points": 2}).result == (
        first.result
    )


def test_evaluate_stores_each_episode_once_and_other_conditions_apart(cartpole, tmp_path, capsys):
    run = quick_fit(cartpole, tmp_path, seed=3, eval={"episodes": 2, "points": 2})
    evaluate(run.folder, episodes=4, checkpoint="all")
    record = read_run(run.folder)
    scores = record.final_scores("CartPole-v1")
    assert f"episode_scores: {scores}" in capsys.readouterr().out
    assert (scores[:2], record.result) == (run.result["episode_scores"], run.result)
    assert DataFrame(record.episodes).groupby("updates").size().tolist() == [4, 4]
    evaluate(run.folder, episodes=9, epsilon=1.0)
    evaluate(run.folder / "checkpoints" / "8.pt", episodes=1, seed=50)
    assert DataFrame(read_run(run.folder).episodes).groupby("updates").size().tolist() == [5, 4]
    [other] = read_run(run.folder).rescored
    assert (other.conditions, len(other.final_scores("CartPole-v1"))) == ({"epsilon": 1}, 9)


def test_a_sequence_model_plays_with_its_history_and_the_return_asked_for(cartpole, tmp_path):
    run = quick_fit(cartpole, tmp_path, "dt", width=16, eval={"episodes": 2, "points": 1})
    evaluate(run.folder, episodes=2, target_return=-5000)
    record = read_run(run.folder)
    [aimed] = record.rescored
    assert aimed.conditions == {"epsilon": 0.001, "target_return": -5000}
    expected = evaluate_policy(run.policy.aiming_at(-5000), cartpole, episodes=2).tolist()
    assert aimed.final_scores("CartPole-v1") == expected
    with pytest.raises(UserError, match="only algo=dt"):
        quick_fit(cartpole, tmp_path, eval={"target_return": 3})


def test_a_stopped_run_has_a_curve_and_a_newest_policy(cartpole, tmp_path):
    keys = {"updates": 48, "checkpoint_seconds": 0, "eval": {"episodes": 1, "points": 2}}
    interrupted(lambda: quick_fit(cartpole, tmp_path, **keys), 40)
    [folder] = map(RunFolder, tmp_path.iterdir())
    assert list(folder.kept_policies()) == [24, 40]
    record = read_run(folder.path)
    assert (record.status, DataFrame(record.episodes).updates.tolist()) == ("unfinished", [24])
    assert load_policy(tmp_path).weights_sha256 == load_policy(folder.kept_at(40)).weights_sha256
    with pytest.raises(UserError, match="it has 24, 40"):
        load_policy(folder.path, checkpoint=30)
    quick_fit(cartpole, tmp_path, **keys, keep_checkpoints=False)
    assert [path.name for path in folder.path.rglob("*.pt")] == ["policy.pt"]
    quick_fit(cartpole, tmp_path, **keys | {"eval": {"episodes": 2, "points": 2}})
    assert [row["updates"] for row in read_rows(folder.metrics) if "score" in row] == [24, 48]


def test_spare_cores_play_while_training_goes_on_and_score_the_same(
    cartpole, tmp_path, monkeypatch
):
    (tmp_path / "mine.py").write_text(ENCODER)
    keys = {"updates": 32, "network": f"{tmp_path}/mine.py:Narrow", "threads": 1, "device": "cpu"}
    inline = quick_fit(cartpole, tmp_path / "a", **keys, eval={"episodes": 3})
    monkeypatch.setattr(scoring, "WORTH_A_PROCESS_SECONDS", 0)
    monkeypatch.setattr(scoring.Scoring, "_play_here", None)
    keys |= {"dataset": str(cartpole.path), "out": str(tmp_path / "b"), "eval.episodes": 3}
    plan = plan_run(TrainSettings.check(compose("train", keys)))

    def hold_up_the_player(gate=tmp_path / "gate"):
        deadline = time.monotonic() + 120
        while not gate.exists() and time.monotonic() < deadline:
            time.sleep(0.02)

    scoring._players(1).submit(hold_up_the_player)
    with Run(plan, spare_cores=1) as run:
        while not plan.folder.last_state.exists():
            run.step()
        assert not plan.folder.episodes.exists()
        (tmp_path / "gate").touch()
        while run.step():
            pass
    assert plan.folder.metrics.read_text() == (inline.folder / "metrics.csv").read_text()


def test_a_killed_player_is_replaced():
    assert isinstance(scoring._players(1).submit(os._exit, 1).exception(), BrokenExecutor)
    assert not scoring._submit(1).done()
    scoring._players(1).shutdown(kill_workers=True)
    scoring._players.cache_clear()


def test_held_out_metrics_leave_a_frozen_part_frozen(cartpole, tmp_path):
    (tmp_path / "mine.py").write_text(ENCODER + "        self.append(nn.Dropout(0.5).eval())\n")
    keys = {"network": f"{tmp_path}/mine.py:Narrow"}
    runs = [
        quick_fit(
            cartpole, tmp_path / str(n), eval={"episodes": 0, "holdout": 0.2, "points": n}, **keys
        )
        for n in (1, 2)
    ]
    assert runs[0].result["weights_sha256"] == runs[1].result["weights_sha256"]


def test_evaluate_and_export_take_a_users_encoder_and_any_checkpoint(cartpole, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(ENCODER)
    network = f"{tmp_path}/mine.py:Narrow"
    run = quick_fit(cartpole, tmp_path / "runs", network=network)
    with pytest.raises(UserError, match=r"network=FILE.py:Narrow\)$"):
        evaluate(run.folder)
    evaluate(run.folder, network=network, episodes=1, checkpoint=8)
    assert DataFrame(read_run(run.folder).episodes).updates.tolist() == [8]
    keys = {"policy": str(run.folder), "out": str(tmp_path / "p.onnx"), "checkpoint": 8}
    export(ExportSettings.check(compose("export", keys | {"network": network})))
    runtime = pytest.importorskip("onnxruntime").InferenceSession(keys["out"])
    observations = next(cartpole.episodes()).observations
    expected = load_policy(run.folder, network=network, checkpoint=8).decide(observations)[1]
    found = runtime.run(None, {"observations": observations})[1]
    np.testing.assert_allclose(found, expected, atol=1e-5)

    (tmp_path / "mine.py").write_text(ENCODER.replace("Tanh", "ReLU"))  # the weights still fit
    evaluate(run.folder, network=network, episodes=1)
    assert "not stored: the code of your network" in capsys.readouterr().out
    assert DataFrame(read_run(run.folder).episodes).updates.tolist() == [8]


def test_estimates_without_the_emulator_are_stored_for_each_checkpoint(cartpole, tmp_path, capsys):
    asked = {"episodes": 0, "points": 2, "holdout": 0.2, "fqe": True, "fqe_updates": 14}
    run = quick_fit(cartpole, tmp_path, gamma=0.5, eval=asked)
    record = read_run(run.folder)
    assert (
        DataFrame(record.estimates).updates.tolist()
        == DataFrame(record.metrics).updates.tolist()
        == [8, 16]
    )
    assert DataFrame(record.metrics).holdout_agreement.between(0, 1).all()
    evaluate(run.folder, episodes=0, dataset=str(cartpole.path), fqe_updates=21)
    [estimate] = DataFrame(read_run(run.folder).estimates).itertuples()
    assert (estimate.updates, estimate.fqe_updates) == (16, 21)
    assert f"at_starts: {estimate.fqe_value_at_starts:.3f}" in capsys.readouterr().out


def test_each_game_has_a_score_of_its_own(tmp_path):
    keys = {"policy": "random", "steps": 20, "emulators": 1, "protocol.max_episode_steps": 10}
    games = [collect_file(tmp_path / f"{game}.h5", game=game, **keys) for game in ("pong", "qbert")]
    run = quick_fit(games, tmp_path / "runs", "bc", updates=1, eval={"episodes": 1})
    assert score_line(run.result) == "pong 0.0, qbert 0.0"
    evaluate(run.folder, episodes=2, game="Qbert")
    record = read_run(run.folder)
    assert [len(record.final_scores(task.game)) for task in record.tasks] == [1, 2]
    with pytest.raises(UserError, match="game=pong"):
        evaluate(run.folder, video=str(tmp_path / "play.gif"))


def test_data_that_cannot_be_scored_trains_and_says_why(tmp_path, capsys):
    protocol, why = Protocol(game="pong", max_episode_steps=5), {"cannot_score": "an older ROM"}
    header = Header(protocol=protocol, num_actions=6, provenance=why)
    with write_dataset(tmp_path / "old.h5", header) as file:
        file.add(mdp_episodes()[0])
    run = quick_fit(tmp_path / "old.h5", tmp_path / "runs", updates=1, eval={"episodes": 1})
    assert "will not be scored: an older ROM" in capsys.readouterr().out
    record = read_run(run.folder)
    assert (run.score, record.status, record.note) == (None, "not evaluated", "an older ROM")
    with pytest.raises(UserError, match="an older ROM"):
        evaluate(run.folder)
    with pytest.raises(UserError, match="an older ROM"):
        evaluate_policy(run.policy, load_dataset(tmp_path / "old.h5"))
    with pytest.raises(UserError, match="plays, with repeat_action_probability"):
        evaluate(run.folder, protocol="deterministic")
    evaluate(run.folder, protocol="sticky", episodes=1)
    assert read_run(run.folder).status == "finished"


def test_a_log_of_no_environment_trains_and_plays_once_one_is_named(cartpole, tmp_path, capsys):
    episode = next(cartpole.episodes())
    log = {name: getattr(episode, name) for name in ("observations", "actions", "rewards")}
    log["terminals"] = np.arange(len(episode)) == len(episode) - 1
    run = quick_fit(load_dataset(log), tmp_path, eval={"episodes": 1})
    assert "not scored" in score_line(run.result)
    with pytest.raises(UserError, match="3 actions"):
        evaluate(run.folder, env="Acrobot-v1")
    evaluate(run.folder, env="CartPole-v1", episodes=1)
    assert "episode_scores: [" in capsys.readouterr().out


def test_any_model_is_scored_on_the_episodes_that_train_plays(cartpole, tmp_path):
    run = quick_fit(cartpole, tmp_path, seed=2, eval={"episodes": 3})
    network = run.policy.network.eval()
    for act in (run.policy, lambda seen: network.decide(seen).preferences):
        scores = evaluate_policy(act, cartpole, episodes=3, seed=2)
        assert scores.tolist() == run.result["episode_scores"]

    balancing = torch.nn.Sequential(torch.nn.Dropout(1.0), torch.nn.Linear(4, 2, bias=False))
    balancing[1].weight.data = torch.tensor([[0.0, 0, 0, 0], [0, 0, 1, 1]])
    assert evaluate_policy(balancing, cartpole, episodes=1).min() > 100
    assert balancing[0].training
    with pytest.raises(UserError, match="actions from 0 to 1"):
        evaluate_policy(lambda seen: np.full(len(seen), 2), cartpole)


def test_an_agent_is_loaded_only_for_the_dataset_that_it_played(cartpole, tmp_path):
    run = quick_fit(cartpole, tmp_path)
    data = shutil.copy(cartpole.path, tmp_path / "d.h5")
    agent = shutil.copy(run.folder / "policy.pt", tmp_path / "d.agent.pt")
    with pytest.raises(UserError, match="not the agent that played"):
        load_policy(data)
    assert load_policy(agent).weights_sha256 == run.result["weights_sha256"]


def test_a_run_that_was_deleted_from_wandb_starts_again(cartpole, tmp_path, monkeypatch):
    class CommError(Exception):
        pass

    used, logged = [], []

    class Service(types.SimpleNamespace):
        """As W&B after a deletion, it refuses every id that it has seen."""

        def __init__(self, id, **options):
            if id in used:
                raise CommError(f"run {id} was previously created and deleted")
            used.append(id)
            super().__init__(id=id, log=logged.append, define_metric=lambda *_, **__: None)

        def __enter__(self):
            return self

        def __exit__(self, *failure):
            pass

    errors = types.SimpleNamespace(CommError=CommError)
    stand_in = types.SimpleNamespace(
        init=Service, errors=errors, __spec__=ModuleSpec("wandb", None)
    )
    monkeypatch.setitem(sys.modules, "wandb", stand_in)
    keys = {"log": {"wandb": "project"}, "checkpoint_seconds": 0, "eval": {"episodes": 1}}
    interrupted(lambda: quick_fit(cartpole, tmp_path, **keys), 8)
    run = quick_fit(cartpole, tmp_path, **keys)
    shutil.rmtree(run.folder)
    quick_fit(cartpole, tmp_path, **keys)
    assert (len(used), logged[-1]["updates"], logged[-1]["score"]) == (3, 16, run.score)


def test_a_sweeps_worker_ends_without_waiting_for_its_idle_players():
    code = """
import multiprocessing
from offline_dqn.training import scoring
scoring._IDLE_PLAYER_SECONDS = None
play = lambda: scoring._players(1).submit(int).result()
worker = multiprocessing.get_context("fork").Process(target=play)
worker.start()
worker.join(120)
worker.kill()
assert worker.exitcode == 0
"""
    subprocess.run([sys.executable, "-c", code], check=True)
