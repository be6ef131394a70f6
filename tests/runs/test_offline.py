import json
import shutil

import numpy as np
import pandas as pd
import pytest
from support import MDP_SETTINGS, interrupted, mdp_episodes, quick_fit, write_episodes
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from offline_dqn import UserError, load_results
from offline_dqn.agents.cql import CQL
from offline_dqn.envs import emulator
from offline_dqn.training import evaluation
from offline_dqn.training.learner import Learner


def weights(run):
    return run.result["weights_sha256"]


@pytest.mark.parametrize("threads", [1, 2])
def test_a_seed_and_a_thread_count_fix_the_weights(breakout, tmp_path, threads):
    runs = [
        quick_fit(breakout, tmp_path / str(n), seed=n // 2, threads=threads, updates=4)
        for n in range(3)
    ]
    assert weights(runs[0]) == weights(runs[1]) != weights(runs[2])
    assert runs[0].result["machine"]["threads"] == threads


@pytest.mark.parametrize("head", ["scalar", "quantile"])
def test_cql_without_its_penalty_is_dqn(cartpole, tmp_path, head):
    dqn = weights(quick_fit(cartpole, tmp_path, "dqn", head=head))
    assert weights(quick_fit(cartpole, tmp_path, "cql", head=head, alpha=0)) == dqn
    assert weights(quick_fit(cartpole, tmp_path, "cql", head=head)) != dqn


def test_evaluating_and_logging_do_not_change_what_is_learned(breakout, trained, tmp_path):
    quiet = quick_fit(breakout, tmp_path, updates=24, log={"every_updates": 5})
    assert weights(quiet) == weights(trained)


def test_a_finished_folder_has_everything(breakout, trained):
    names = {path.name for path in trained.folder.iterdir()}
    assert {"config.yaml", "metrics.csv", "episodes.csv", "policy.pt", "result.json"} <= names
    assert "checkpoint.pt" not in names
    final = pd.read_csv(trained.folder / "episodes.csv").query("updates == 24")
    assert final.episode.tolist() == [0, 1, 2]
    assert not set(final.emulator_seed) & set(breakout.emulator_seeds)
    assert (trained.score, trained.result["dataset_hash"]) == (
        final.score.mean(),
        breakout.content_hash,
    )
    metrics = pd.read_csv(trained.folder / "metrics.csv")
    np.testing.assert_allclose(metrics.action_gap, metrics.q_logged - metrics.q_other, atol=1e-5)


def test_no_emulator_starts_without_evaluation(breakout, tmp_path, monkeypatch):
    monkeypatch.setattr(emulator.Emulators, "__init__", None)
    assert quick_fit(breakout, tmp_path).score is None


def test_every_episode_is_played_to_its_end_however_they_are_batched(trained, monkeypatch):
    def played():
        return [each[:4] for each in evaluation.Match("breakout", 5, 3, 1.0).play(trained.policy)]

    together = played()
    monkeypatch.setattr(evaluation, "_EPISODES_AT_ONCE", 2)
    assert played() == together
    assert [each[0] for each in together] == [0, 1, 2, 3, 4]
    assert len({each[3] for each in together}) > 1


def test_earned_returns_are_discounted_and_complete():
    rewards, q_values = np.array([0.0, 1.0, -1.0]), np.array([1.0, 2.0, 6.0])
    assert evaluation._values(rewards, q_values, 0.5, True) == pytest.approx(
        (3, (0.25 + 0.5 - 1) / 3)
    )
    # Cut short, only the first step has run long enough for the rest not to matter.
    assert evaluation._values(rewards, q_values, 0.2, False) == pytest.approx((1, 0.2 - 0.04))


def test_a_non_finite_loss_fails_the_run(breakout, tmp_path):
    with pytest.raises(UserError, match="diverged"):
        quick_fit(
            breakout, tmp_path, network="nature", loss="mse", optimizer={"lr": 1e30}, updates=3
        )
    [problem] = load_results(tmp_path).problems.itertuples()
    assert (problem.status, "not finite" in problem.note) == ("failed", True)


def test_only_the_same_settings_data_and_code_reuse_a_run(tmp_path, monkeypatch):
    data = write_episodes(tmp_path / "data.h5", mdp_episodes())
    first = quick_fit(data, tmp_path).folder
    with monkeypatch.context() as patch:
        patch.setattr(Learner, "advance", None)
        moved = shutil.copy(data.path, tmp_path / "moved.h5")
        assert quick_fit(moved, tmp_path, threads=2, alpha=1).folder == first
    others = [quick_fit(data, tmp_path, gamma=0.5).folder]
    others.append(quick_fit(write_episodes(data.path, mdp_episodes()[1:]), tmp_path).folder)
    monkeypatch.setattr(CQL, "version", 2)
    others.append(quick_fit(moved, tmp_path).folder)
    assert len({first, *others}) == 4
    assert not load_results(tmp_path).runs.duplicated(["dataset", "label"]).any()


def test_priorities_shifts_and_evaluations_resume_exactly(breakout, tmp_path):
    settings = {"prioritized": {"enabled": True}, "shift_pixels": 2, "head": "rem", "updates": 40}
    settings |= {
        "eval": {"episodes": 1, "points": 3, "holdout": 0.3},
        "optimizer": {"name": "rmsprop"},
    }
    whole = quick_fit(breakout, tmp_path / "a", **settings)
    interrupted(lambda: quick_fit(breakout, tmp_path / "b", checkpoint_seconds=0, **settings), 24)
    resumed = quick_fit(breakout, tmp_path / "b", **settings)
    assert weights(resumed) == weights(whole)
    for name in ("metrics.csv", "episodes.csv"):
        assert (resumed.folder / name).read_text() == (whole.folder / name).read_text()


def test_held_out_metrics_reach_csv_and_tensorboard(tmp_path):
    data = write_episodes(tmp_path / "same.h5", mdp_episodes()[:3], num_actions=3)
    options = {"eval": {"episodes": 0, "holdout": 0.34}, "log": {"tensorboard": True}}
    run = quick_fit(data, tmp_path, updates=160, **options, **MDP_SETTINGS)
    last = pd.read_csv(run.folder / "metrics.csv").iloc[-1]
    assert last.holdout_agreement == 1
    assert last.holdout_td_error == pytest.approx(last.td_error, abs=0.1)
    assert json.loads((run.folder / "run.json").read_text())["training_transitions"] == 6
    logged = EventAccumulator(str(run.folder)).Reload().Scalars("holdout_td_error")[-1]
    assert (logged.step, logged.value) == pytest.approx((160, last.holdout_td_error))
