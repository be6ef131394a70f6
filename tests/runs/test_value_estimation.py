import numpy as np
import pytest
import torch
from support import MDP_GAMMA, MDP_SETTINGS, quick_fit

from offline_dqn import UserError, load_dataset
from offline_dqn.data.selection import Selection
from offline_dqn.training.value_estimation import estimate_value

CPU = torch.device("cpu")


def test_it_follows_the_policy_and_not_the_log(mdp, tmp_path):
    policy = quick_fit(mdp, tmp_path, "cql", updates=100, **MDP_SETTINGS).policy
    estimate = estimate_value(policy, Selection([mdp]), 440, CPU, show_progress=False)
    assert estimate.at_starts == pytest.approx(MDP_GAMMA**2, abs=0.05)
    with pytest.raises(UserError, match="44 backups"):
        estimate_value(policy, Selection([mdp]), 43, CPU)


def test_a_reward_for_ever_is_worth_a_hundred_at_default_settings(tmp_path):
    states = np.eye(4, dtype=np.float32)[np.arange(81) % 4]
    log = {"observations": states[:-1], "next_observations": states[1:], "rewards": np.ones(80)}
    log |= {"actions": np.arange(80) // 40, "terminals": np.zeros(80, bool)}
    data = load_dataset(log | {"timeouts": np.arange(80) % 40 == 39})
    policy = quick_fit(data, tmp_path, "bc").policy
    estimate = estimate_value(policy, Selection([data]), None, CPU, show_progress=False)
    assert estimate == pytest.approx((100, 100), rel=0.1)
