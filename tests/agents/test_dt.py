import numpy as np
import onnxruntime
import pytest
import torch
from corridor import OWN, QUICK, STATES, advance, learner_on, walk

from offline_dqn import UserError
from offline_dqn.agents.onnx_export import export_onnx


@pytest.fixture(scope="module")
def policy(corridor):
    learner, policy = learner_on([corridor], "dt", **QUICK | OWN["dt"])
    advance(learner, 160, 160)
    return policy


@pytest.mark.parametrize(("target", "start"), [(None, [0, 0, 0]), (0.3, [1]), (-1, [0, 1])])
def test_it_earns_the_return_that_it_is_asked_for(policy, target, start):
    assert walk(policy.aiming_at(target))[: len(start)] == start


def test_acting_sees_what_training_saw(breakout):
    """Two lanes replay an episode with rewards, out of step, far beyond the context."""
    learner, policy = learner_on([breakout], "dt", **OWN["dt"] | {"algo.context": 3})
    with torch.no_grad():
        for table in (policy.network.places, policy.network.embed_timestep.weight):
            table.normal_()
    first = next(iter(breakout.episodes()))
    batch = learner.sampler.batch(torch.arange(len(first.actions)))
    assert first.rewards[:-1].any()
    with policy.evaluating():
        expected = policy.network.decide_logged(batch).preferences
        history = policy.aiming_at(float(first.rewards.sum())).algorithm.build_history(
            policy.network, 2, task=0
        )
        rewards, actions = torch.tensor([0, *first.rewards]), torch.tensor([-1, *batch.actions])
        for step in range(len(first.actions)):
            rows = torch.tensor([step % 5, step])  # the first lane keeps starting again
            inputs = batch.observations[rows], rewards[rows], actions[rows], torch.tensor([1, 0])
            torch.testing.assert_close(history.decide(*inputs).preferences, expected[rows])


def test_an_actor_goes_on_from_its_saved_state(policy):
    actor, resumed = (policy.aiming_at(-1).actor(1) for _ in range(2))
    assert not actor.stateless
    actor(STATES[:1], [0], [-1])
    resumed.load_state_dict(actor.state_dict())
    assert resumed(STATES[1:2], [0], [0])[0] == [1]


def test_the_export_takes_a_window(policy, tmp_path):
    export_onnx(policy, tmp_path / "dt.onnx")
    inputs = {
        "observations": np.stack([STATES[:2]] * 4),
        "returns_to_go": np.float32([[1, 1], [-1, -1], [0.3, 0], [-1, 0]]),
        "taken_actions": np.zeros((4, 2), np.int64),
        "timesteps": np.int64([[0, 1]] * 4),
        "lengths": np.int64([2, 2, 1, 1]),
    }
    actions, _ = onnxruntime.InferenceSession(tmp_path / "dt.onnx").run(None, inputs)
    assert actions.tolist() == [0, 1, 1, 0]


def test_what_it_cannot_do_is_refused(policy, corridor):
    with pytest.raises(UserError, match=r"policy\.actor"):
        policy(STATES[0])
    with pytest.raises(UserError, match="only a Decision Transformer"):
        learner_on([corridor], "cql")[1].aiming_at(1)
    with pytest.raises(UserError, match="multiple of"):
        learner_on([corridor], "dt", algo__width=30)
