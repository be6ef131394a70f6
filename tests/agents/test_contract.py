"""What every algorithm, with every head that it allows, must do."""

import copy

import numpy as np
import pytest
from corridor import (
    LOGGED_POLICY,
    ONLY_HEAD,
    OWN,
    QUICK,
    STATES,
    VALID,
    advance,
    assert_onnx_agrees,
    learner_on,
    true_q,
    walk,
)
from scipy import optimize, special
from support import mdp_stacks

from offline_dqn import UserError
from offline_dqn.agents.policy import read_policy

UPDATES = 192
# BCQ and Cal-QL meet a head just as DQN and CQL do, and two presets stand for DQN under theirs.
DISTINCT = [(a, h) for a, h in VALID if a not in ("bcq", "calql") or h in ("scalar", "c51")]
DISTINCT = [pair for pair in DISTINCT if pair not in (("dqn", "quantile"), ("dqn", "rem"))]


def upper_expectile(q_values, level=0.97):
    def slope(value):
        return LOGGED_POLICY @ (np.where(q_values > value, level, 1 - level) * (q_values - value))

    return optimize.brentq(slope, -2, 2)


def crr_value(q_values):
    """Under the logged policy, reweighted by its own advantages."""
    value = LOGGED_POLICY @ q_values
    for _ in range(50):
        logits = np.log(LOGGED_POLICY) + np.minimum((q_values - value) / 0.1, np.log(20))
        value = special.softmax(logits) @ q_values
    return value


def assert_learned(algo, policy):
    if algo in ("bc", "dt"):
        assert walk(policy) == {"bc": [1, 1, 1], "dt": [0, 0, 0]}[algo]
        return
    q_values = policy.decide(STATES[:3])[1][:, :2]
    state_value = {"iql": upper_expectile, "crr": crr_value}.get(algo, max)
    np.testing.assert_allclose(q_values, true_q(state_value), atol=0.08)
    if algo in ("cql", "bcq", "iql", "crr"):  # the others leave the unlogged action where it falls
        assert walk(policy) == [0, 0, 0]


@pytest.mark.parametrize(("algo", "head"), DISTINCT)
def test_it_learns_the_true_values_resumes_and_reloads(corridor, tmp_path, algo, head):
    keys = QUICK | OWN.get(algo, {}) | {"head": head}
    learner, policy = learner_on([corridor], algo, **keys)
    advance(learner, UPDATES - 8, UPDATES)
    resumed, again = learner_on([corridor], algo, **keys)
    resumed.load_state_dict(copy.deepcopy(learner.state_dict()))
    for each in (learner, resumed):
        advance(each, UPDATES, UPDATES)
    assert again.weights_sha256 == policy.weights_sha256

    policy.save(tmp_path / "policy.pt")
    assert_learned(algo, read_policy(tmp_path / "policy.pt"))


@pytest.mark.parametrize(
    "switches",
    [
        {"loss": "mse", "double": True, "dueling": False},
        {"head": "quantile", "target.tau": 0.1},
        {"prioritized.enabled": True},
        {"head": "c51", "max_value": None},
        {"dr3": 0.1},
    ],
    ids=str,
)
def test_dqn_reaches_the_true_values_under_each_switch(corridor, switches):
    learner, policy = learner_on([corridor], "dqn", **QUICK | switches)
    advance(learner, UPDATES, UPDATES)
    assert_learned("dqn", policy)


@pytest.mark.parametrize(("algo", "head"), sorted(ONLY_HEAD.items()))
def test_any_other_head_is_refused_with_the_reason(corridor, algo, head):
    with pytest.raises(UserError, match=f"head={head}"):
        learner_on([corridor], algo, head="iqn")


def test_cql_holds_the_unseen_action_down_and_cal_ql_no_lower_than_the_log_earned(corridor):
    unseen = {}
    for algo in ("dqn", "cql", "calql"):
        learner, policy = learner_on([corridor], algo, **QUICK | {"dueling": False})
        advance(learner, 96, 96)
        unseen[algo] = policy.decide(STATES[:3])[1][:, 2]
    assert unseen["cql"].max() < -2
    assert (unseen["calql"] > unseen["cql"] + 0.5).all()
    assert unseen["dqn"].min() > -1


def test_noise_and_implicit_quantiles_export_as_they_act(corridor, tmp_path):
    assert_onnx_agrees(learner_on([corridor], "cql", head="iqn", noisy=True)[1], STATES, tmp_path)


@pytest.mark.parametrize("network", ["small", "dopamine", "impala"])
def test_each_image_network_learns_with_shifts_and_dr3(mdp, network):
    keys = {"network": network, "shift_pixels": 2, "dr3": 0.001, "batch_size": 4, "dueling": False}
    learner, policy = learner_on([mdp], "cql", **keys)
    advance(learner, 8, 16)
    assert policy.decide(mdp_stacks())[1].argmin(1).tolist() == [2, 2, 2]


def test_dr3_at_its_published_weight_spares_the_default_networks_features(mdp):
    learner, _ = learner_on([mdp], "cql", dr3=0.1, batch_size=4)
    advance(learner, 1, 2)
    metrics = learner.read_metrics()
    assert 0.1 < metrics["dr3"] < 1  # summed over the features, it is above 100


def test_the_papers_network_has_dopamines_size_and_initialisation(mdp):
    limits = {"dqn": (6 / (7744 + 512)) ** 0.5, "cql": (3**0.5 / 7744) ** 0.5}
    for algo, limit in limits.items():
        network = learner_on([mdp], algo, recipe="paper")[1].network
        assert network.encoder.hidden[0].weight.shape == (512, 7744)
        assert network.encoder.hidden[0].weight.max().item() == pytest.approx(limit, rel=1e-3)
        assert not network.output.bias.any()
