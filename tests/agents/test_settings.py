"""Each setting is applied or refused, and counts in a run's identity only if it has an effect."""

import pytest
from corridor import advance, learner_on, settings_for

from offline_dqn import UserError
from offline_dqn.agents.bc import BC
from offline_dqn.agents.dqn import DQN
from offline_dqn.agents.effects import settings_as_used, unused_settings
from offline_dqn.agents.registry import build_algorithm
from offline_dqn.data.selection import Selection
from offline_dqn.envs.environment import GymEnvironment

CHANGES = {
    "centre_small": False,
    "loss": "mse",
    "quantiles": 5,
    "iqn_samples": 5,
    "rem_members": 5,
    "bins": 5,
    "max_value": 3.0,
    "gamma": 0.5,
    "n_step": 2,
    "target.sync_updates": 2,
    "prioritized.exponent": 0.1,
    "prioritized.importance_start": 0.9,
}


class AlwaysDouble(DQN):
    double: bool = True


class MyBC(BC):
    pass


@pytest.mark.parametrize(
    ("algo", "keys"),
    [
        ("dqn", {"head": "rem", "target.tau": 0.5}),
        ("dqn", {"head": "iqn"}),
        ("rainbow", {}),
        ("bc", {}),
    ],
    ids=str,
)
def test_unused_settings_are_exactly_those_that_change_no_weight(corridor, algo, keys):
    def weights(changes):
        learner, policy = learner_on([corridor], algo, **keys | changes, optimizer__lr=0.05)
        advance(learner, 4, 8)
        return policy.weights_sha256

    settings = settings_for(algo, **keys)
    algorithm = build_algorithm(settings)
    settings = settings_as_used(settings, algorithm, Selection([corridor]))
    unused, usual = unused_settings(settings, algorithm), weights({})
    possible = {
        k: v for k, v in CHANGES.items() if k != "loss" or settings.head in ("scalar", "rem")
    }
    idle = {key: value for key, value in possible.items() if key in unused}
    if algo == "bc":  # a sync ends a block of draws, so the same rows come in another order
        del idle["target.sync_updates"]
    assert weights(idle) == usual
    assert [key for key in possible.keys() - unused if weights({key: CHANGES[key]}) == usual] == []


def test_a_subclass_may_read_what_its_base_does_not():
    settings = settings_for("bc")
    assert "gamma" in unused_settings(settings, BC())
    assert "gamma" not in unused_settings(settings, MyBC())


@pytest.mark.parametrize(
    ("algo", "kind", "keys", "double"),
    [
        ("dqn", None, {}, False),
        ("dqn", None, {"double": True}, True),
        ("dqn", None, {"algo.double": True}, True),
        ("rainbow", None, {"algo.double": False}, False),
        ("dqn", AlwaysDouble, {}, True),
        ("dqn", AlwaysDouble, {"double": False}, False),
    ],
)
def test_double_is_applied_and_recorded_however_it_is_set(corridor, algo, kind, keys, double):
    settings = settings_for(algo, **keys)
    algorithm = build_algorithm(settings, kind)
    used = settings_as_used(settings, algorithm, Selection([corridor]))
    assert (algorithm.double, used.double, "double" in used.algo) == (double, double, False)


@pytest.mark.parametrize(
    ("algo", "keys", "message"),
    [
        ("dqn", {"double": True, "algo.double": False}, "disagree"),
        ("iql", {"algo.double": True}, "no use for double"),
        ("bc", {"dr3": 0.1}, "no use for dr3"),
        ("bc", {"dueling": True}, "no use of dueling"),
        ("bcq", {"algo.double": False}, "set double=true"),
        ("dt", {"algo.best_returns": [1]}, "taken from the data"),
        ("dqn", {"network": "nature"}, "needs images"),
        ("dqn", {"network": "natur"}, "did you mean 'nature'"),
        ("dqn", {"network": "mine.py"}, "mine.py:Class"),
        *((algo, {"recipe": "paper"}, "no published setting") for algo in ("bc", "iql", "rainbow")),
    ],
    ids=str,
)
def test_what_cannot_be_applied_is_refused(corridor, algo, keys, message):
    with pytest.raises(UserError, match=message):
        learner_on([corridor], algo, **keys)


def test_the_hint_for_an_unpublished_algorithm_works():
    assert build_algorithm(settings_for("iql", recipe="paper", published_for=["iql"]))


def test_bins_span_the_values_of_unclipped_rewards(corridor, mdp):
    settings = settings_for("rainbow")
    algorithm = build_algorithm(settings)
    assert settings_as_used(settings, algorithm, Selection([mdp])).max_value == 10
    assert settings_as_used(settings, algorithm, Selection([corridor])).max_value == 2
    assert isinstance(corridor.header.protocol, GymEnvironment)
    with pytest.raises(UserError, match="add max_value"):
        settings_as_used(settings, algorithm, corridor.header.protocol)
