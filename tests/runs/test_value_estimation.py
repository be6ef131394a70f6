import numpy as np
import pytest
import torch
from support import MDP_GAMMA, MDP_SETTINGS, episode, mdp_frames, quick_fit, write_episodes

from offline_dqn import UserError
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
    frames = mdp_frames()[np.arange(40) % 4]
    endless = [episode(frames, [action] * 40, [1] * 40, frames[0], False) for action in range(2)]
    data = write_episodes(tmp_path / "endless.h5", endless, num_actions=2)
    policy = quick_fit(data, tmp_path, "bc").policy
    estimate = estimate_value(policy, Selection([data]), None, CPU, show_progress=False)
    assert estimate == pytest.approx((100, 100), rel=0.1)
