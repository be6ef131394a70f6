import copy
import io
import itertools

import pytest
import torch
from support import learner_for, quick_fit
from torch.testing import assert_close

from offline_dqn.agents.losses import at_actions
from offline_dqn.errors import DivergedError

SMALL = {"batch_size": 32, "target.sync_updates": 11}
RANDOM = [
    {"head": "rem", "rem_members": 4, "shift_pixels": 2},
    {"noisy": True, "fast_paths": False, "batch_size": 4},
    {"prioritized.enabled": True, "target.tau": 0.1, "batch_size": 8},
]


def advance(learner, until, cuts=(1000,), total=20):
    for cut in itertools.cycle(cuts):
        if learner.updates >= until:
            return learner
        learner.advance(min(cut, until - learner.updates), learner.updates / total)


def assert_same(one, other):
    assert_close(one.network.state_dict(), other.network.state_dict(), rtol=0, atol=0)


def stored(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize("settings", RANDOM, ids=str)
def test_cuts_and_resumes_change_nothing(breakout, settings):
    whole, cut, resumed = (learner_for(breakout, **SMALL | settings) for _ in range(3))
    advance(whole, 20)
    resumed.load_state_dict(stored(advance(cut, 13, cuts=(1, 3)).state_dict()))
    assert_same(advance(resumed, 20, cuts=(2,)), whole)
    assert resumed.read_metrics() == pytest.approx(whole.read_metrics(), rel=1e-6)


def test_learners_in_turn_keep_to_their_own_randomness(breakout):
    alone, first, second = (learner_for(breakout, **RANDOM[0], seed=seed) for seed in (1, 1, 2))
    advance(alone, 9)
    for until in (2, 8, 9):
        torch.manual_seed(until)
        outside = torch.get_rng_state()
        advance(first, until)
        advance(second, until)
        assert torch.equal(torch.get_rng_state(), outside)
    assert_same(first, alone)
    assert first.read_metrics() != second.read_metrics()


def test_the_block_pass_sees_each_batchs_own_shifts(breakout):
    learner = learner_for(breakout, shift_pixels=4, batch_size=4)
    for batch in learner._draw(3):
        frozen = learner.target.network
        assert_close(learner.target.next_outputs(batch), frozen(batch.next_observations))
        assert_close(learner.target.outputs(batch), frozen(batch.observations))


@pytest.mark.parametrize("optimizer", ["adam", "rmsprop"])
def test_the_rate_falls_in_a_straight_line(mdp, optimizer):
    options = {"optimizer.name": optimizer, "optimizer.final_lr_fraction": 0.2, "batch_size": 4}
    moves = []
    for progress in (0, 0.5, 1):
        learner = learner_for(mdp, **options)
        before = learner.network.output.bias.detach().clone()
        learner.advance(1, progress)
        moves.append((learner.network.output.bias.detach() - before).norm().item())
    assert [move / moves[0] for move in moves] == pytest.approx([1, 0.6, 0.2], rel=0.01)


@pytest.mark.parametrize(("progress", "exponent"), [(0, 0.4), (0.5, 0.7), (1, 1)])
def test_importance_weights_rise_to_full_and_errors_become_priorities(breakout, progress, exponent):
    options = {"prioritized.enabled": True, "prioritized.exponent": 0.5, "algo": "dqn"}
    learner = learner_for(breakout, **options, fast_paths=False)
    rows, tree = torch.tensor([3, 9]), learner._priorities
    tree.prioritise(rows, torch.tensor([1.0, 16.0]))
    batch, expected = learner.sampler.batch(rows), copy.deepcopy(learner.network)
    loss = learner.algorithm.loss(expected, learner.target, batch)
    (loss.per_sample * torch.tensor([1.0, 0.25**exponent])).mean().backward()
    learner._schedule(progress)
    learner._update(batch)
    assert_close(learner.network.output.weight.grad, expected.output.weight.grad)
    weights = loss.td_errors.abs().sqrt()
    assert_close(tree.importance(rows, torch.tensor(1.0)), weights.min() / weights)


@pytest.mark.parametrize("target", [{"target.sync_updates": 3}, {"target.tau": 0.25}], ids=str)
def test_the_target_follows_on_schedule(mdp, target):
    learner = learner_for(mdp, batch_size=4, **target)
    expected = learner.network.output.bias.detach().clone()
    for update in range(1, 8):
        learner.advance(1, 0)
        share = target.get("target.tau", float(update % 3 == 0))
        expected = expected.lerp(learner.network.output.bias.detach(), share)
        assert_close(learner.target.network.output.bias, expected, rtol=0, atol=1e-7)


def test_metrics_are_means_over_the_updates(breakout, monkeypatch):
    learner, seen = learner_for(breakout, batch_size=4, **{"target.sync_updates": 3}), []
    update = learner._update
    monkeypatch.setattr(learner, "_update", lambda b: seen.append((update(b), b)) or seen[-1][0])
    found = advance(learner, 5).read_metrics()
    logged = torch.cat([at_actions(loss.q_values, batch.actions) for loss, batch in seen])
    others = (torch.cat([loss.q_values for loss, _ in seen]).sum(1) - logged) / 3
    assert found["q_logged"] == pytest.approx(logged.mean().item(), abs=1e-6)
    assert found["q_other"] == pytest.approx(others.mean().item(), abs=1e-6)
    assert learner.read_metrics() == {}


def test_a_weight_that_is_not_finite_is_noticed(breakout):
    learner = learner_for(breakout, batch_size=4)
    learner.check_finite()
    learner.network.encoder.convs[0].weight.data[0, 0, 0, 0] = torch.nan
    with pytest.raises(DivergedError):
        advance(learner, 1).read_metrics()


@pytest.mark.parametrize("fast_paths", [True, False])
def test_bfloat16_is_for_the_encoder_alone(breakout, fast_paths):
    found, seen = {}, []
    for precision in ("auto", "bfloat16"):
        options = {"precision": precision, "fast_paths": fast_paths, "target.sync_updates": 1}
        learner = learner_for(breakout, batch_size=4, **options)
        for layer in (learner.network.encoder.hidden[1], learner.network.output):
            layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].dtype))
        found[learner.precision] = advance(learner, 1).read_metrics()["loss"]
    assert seen[-2:] == [torch.bfloat16, torch.float32] and torch.bfloat16 not in seen[:-2]
    assert found["bfloat16"] == pytest.approx(found["float32"], rel=0.05)
    assert {weight.grad.dtype for weight in learner.network.parameters()} == {torch.float32}
    assert "forward" not in vars(learner.network.encoder)


def test_fit_after_the_caller_chose_tf32(mdp, tmp_path):
    matmul = torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    try:
        assert quick_fit(mdp, tmp_path, updates=2).result["updates"] == 2
        assert matmul.fp32_precision == "tf32"
    finally:
        matmul.fp32_precision = before


def test_compiled_updates_equal_the_plain_ones(breakout, monkeypatch):
    """Traced as ever, but run by torch's own kernels: making new ones takes a minute."""
    graphs, real = [], torch.compile

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda method, options: real(method, backend=backend))
    options = {"head": "quantile", "quantiles": 8, "batch_size": 4, "target.sync_updates": 2}
    found = [
        advance(learner_for(breakout, **options, **switch), 3).read_metrics()
        for switch in ({"compile": True}, {"fast_paths": False})
    ]
    assert found[0] == pytest.approx(found[1], rel=1e-4, abs=1e-5)
    code = "".join(graph.code for graph in graphs)
    assert all(step in code for step in ("conv2d", "huber_loss"))
