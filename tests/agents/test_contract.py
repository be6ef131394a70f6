"""What every algorithm, with every head that it allows, must do."""

import numpy as np
import onnxruntime
import pytest
from support import (
    MDP_SETTINGS,
    Q_STAR,
    interrupted,
    mdp_episodes,
    mdp_stacks,
    quick_fit,
    write_episodes,
)

from offline_dqn import UserError, load_policy
from offline_dqn.agents.heads import HEADS
from offline_dqn.agents.onnx_export import export_onnx
from offline_dqn.agents.registry import BUILT_IN

ONLY_HEAD = {"qrdqn": "quantile", "rem": "rem", "bc": "scalar", "iql": "scalar"}
PAIRS = [(algo, head) for algo in BUILT_IN for head in HEADS]
VALID = [(algo, head) for algo, head in PAIRS if ONLY_HEAD.get(algo, head) == head]
SMALL_HEADS = {"quantiles": 16, "rem_members": 8, "max_value": 2.0}


@pytest.mark.parametrize(("algo", "head"), VALID)
def test_it_learns_saves_loads_resumes_and_exports(mdp, breakout, tmp_path, algo, head):
    settings = {"head": head, "updates": 96, **MDP_SETTINGS, **SMALL_HEADS}
    whole = quick_fit(mdp, tmp_path / "whole", algo, **settings)
    actions, q_values = load_policy(whole.folder).decide(mdp_stacks())
    if algo in ("dqn", "qrdqn", "rem"):  # nothing holds down the action that was never logged
        actions = q_values[:, :2].argmax(1)
    assert actions.tolist() == [0, 0, 0]
    assert whole.policy.weights_sha256 == whole.result["weights_sha256"]

    out = tmp_path / "stopped"
    interrupted(lambda: quick_fit(mdp, out, algo, checkpoint_seconds=0, **settings), at_update=16)
    assert len(list(out.glob("*/checkpoint.pt"))) == 1
    resumed = quick_fit(mdp, out, algo, **settings)
    assert resumed.result["weights_sha256"] == whole.result["weights_sha256"]
    assert (resumed.folder / "metrics.csv").read_text() == (
        whole.folder / "metrics.csv"
    ).read_text()

    assert_onnx_agrees(whole.policy, next(breakout.batches(16)).observations.numpy(), tmp_path)


def assert_onnx_agrees(policy, stacks, folder):
    export_onnx(policy, folder / "policy.onnx")
    session = onnxruntime.InferenceSession(folder / "policy.onnx")
    stacks = np.concatenate([stacks, mdp_stacks()])
    np.testing.assert_array_equal(
        session.run(["actions"], {"observations": stacks})[0], policy(stacks)
    )


@pytest.mark.parametrize(("algo", "head"), sorted(set(PAIRS) - set(VALID)))
def test_an_invalid_pair_is_refused_with_the_reason(mdp, tmp_path, algo, head):
    with pytest.raises(UserError, match=f"head={ONLY_HEAD[algo]}"):
        quick_fit(mdp, tmp_path, algo, head=head)


@pytest.mark.parametrize(
    "switches",
    [
        {"loss": "huber"},
        {"loss": "mse", "double": True, "dueling": False},
        {"head": "quantile", "quantiles": 16, "target": {"tau": 0.1}},
        {"prioritized": {"enabled": True}},
    ],
    ids=str,
)
def test_dqn_reaches_q_star(tmp_path, switches):
    data = write_episodes(tmp_path / "covered.h5", mdp_episodes(), num_actions=2)
    settings = MDP_SETTINGS | {"updates": 300, "optimizer": {"final_lr_fraction": 0}} | switches
    _, q_values = quick_fit(data, tmp_path, "dqn", **settings).policy.decide(mdp_stacks())
    np.testing.assert_allclose(q_values, Q_STAR, atol=0.03)


def test_cql_keeps_the_unseen_action_below_the_seen_ones(mdp, tmp_path):
    q_values = {
        algo: quick_fit(mdp, tmp_path, algo, updates=200, **MDP_SETTINGS).policy.decide(
            mdp_stacks()
        )[1]
        for algo in ("dqn", "cql")
    }
    margins = {algo: q[:, :2].min(1) - q[:, 2] for algo, q in q_values.items()}
    assert margins["cql"].min() > 1
    assert margins["dqn"].min() < 0


@pytest.mark.parametrize("network", ["nature", "impala"])
def test_the_larger_networks_learn_with_shifts_and_dr3_and_export(mdp, tmp_path, network):
    switches = {"shift_pixels": 2, "dr3": 0.001, "batch_size": 8, "updates": 40}
    run = quick_fit(mdp, tmp_path, network=network, **switches, **MDP_SETTINGS)
    assert run.policy.decide(mdp_stacks())[1].argmin(1).tolist() == [2, 2, 2]
    assert_onnx_agrees(run.policy, mdp_stacks(), tmp_path)
