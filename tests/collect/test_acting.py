import numpy as np
import pytest

from offline_dqn.envs.registered import gym_environment
from offline_dqn.training import acting
from offline_dqn.training.playing import Player


def test_remembered_decisions_are_the_policys_own_and_each_is_made_once(
    trained, breakout, monkeypatch
):
    stacks, asked = np.unique(next(breakout.batches(12)).observations.numpy(), axis=0), []

    def counting(some, lanes):
        asked.append(len(some))
        return trained.policy.decide(some)

    actions, q_values = trained.policy.decide(stacks)
    decide = acting.remembering(counting)
    for lanes in ([0, 1, 2], [2, 0], [3, 1, 4], [4]):
        found = decide(stacks[lanes], np.array(lanes))
        np.testing.assert_array_equal(found[0], actions[lanes])
        np.testing.assert_allclose(found[1], q_values[lanes], atol=1e-5)
    assert asked == [3, 2]
    monkeypatch.setattr(acting, "_REMEMBERED_STACKS", 4)
    decide(stacks[:1], np.array([0]))
    assert asked == [3, 2, 1]


class Listening:
    """An actor that notes what it is told."""

    def __init__(self):
        self.told = []

    def __call__(self, observations, last_rewards, last_actions, lanes):
        self.told.append((last_rewards.copy(), last_actions.copy()))
        return np.zeros(len(lanes), int), np.zeros((len(lanes), 2))


def test_an_actor_hears_the_actions_really_taken_and_where_episodes_begin():
    actor, environment = Listening(), gym_environment("CartPole-v1")[0]
    player = Player(environment, actor, lambda steps: 0.5, lanes=3, limit=200, seed=0, threads=1)
    played = player.step()
    rewards, actions = map(np.array, zip(*actor.told, strict=True))
    assert played.begins[1:].any()
    assert played.actions.mean() == pytest.approx(0.25, abs=0.1)
    np.testing.assert_array_equal(actions, np.where(played.begins, -1, played.actions)[:-1])
    np.testing.assert_array_equal(rewards, ~played.begins[:-1])
