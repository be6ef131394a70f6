import numpy as np

from offline_dqn.training import acting


def test_remembered_decisions_are_the_policys_own_and_each_is_made_once(
    trained, breakout, monkeypatch
):
    stacks, asked = np.unique(next(breakout.batches(12)).observations.numpy(), axis=0), []

    def counting(some):
        asked.append(len(some))
        return trained.policy.decide(some)

    actions, q_values = trained.policy.decide(stacks)
    decide = acting.remembering(counting)
    for lanes in ([0, 1, 2], [2, 0], [3, 1, 4], [4]):
        found = decide(stacks[lanes])
        np.testing.assert_array_equal(found[0], actions[lanes])
        np.testing.assert_allclose(found[1], q_values[lanes], atol=1e-5)
    assert asked == [3, 2]
    monkeypatch.setattr(acting, "_REMEMBERED_STACKS", 4)
    decide(stacks[:1])
    assert asked == [3, 2, 1]
