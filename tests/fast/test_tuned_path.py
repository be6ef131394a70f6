"""The tuned path against the plain one, `fast_paths=false`."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import learner_for
from torch.testing import assert_close

from offline_dqn.agents import losses
from offline_dqn.agents.encoders import build_encoder
from offline_dqn.data.sampler import Batch
from offline_dqn.errors import UserError
from offline_dqn.fast import accelerate, modules
from offline_dqn.fast.patches import distinct_patches
from offline_dqn.fast.quantiles import quantile_huber


def assert_same_gradients(ours, plain):
    for (name, tuned), reference in zip(ours.named_parameters(), plain.parameters(), strict=True):
        scale = reference.grad.abs().max().item()
        assert_close(tuned.grad.to(reference), reference.grad, rtol=0, atol=2e-3 * scale, msg=name)


@pytest.mark.parametrize("network", ["small", "nature", "dopamine", "impala"])
@pytest.mark.parametrize("frames", ["real", "one", "black", "noise"])
def test_encoder_outputs_and_gradients(breakout, network, frames, monkeypatch):
    torch.manual_seed(0)
    real = next(breakout.batches(3)).observations
    noise = torch.randint(256, real[:2].shape, dtype=torch.uint8)
    stacks = {"real": real, "one": real[:1], "black": real[:2] * 0, "noise": noise}[frames]
    plain = build_encoder(network, dueling=False, centred=frames != "black")
    encoder = accelerate(copy.deepcopy(plain))
    assert_close(encoder.state_dict(), plain.state_dict(), rtol=0, atol=0)
    expected = plain(stacks)
    monkeypatch.setattr(torch.nn.Conv2d, "forward", None)
    monkeypatch.setattr(modules, "_NOISY", 1)
    ours = encoder(stacks)
    assert_close(ours, expected, atol=1e-4, rtol=1e-4)
    direction = torch.randn_like(ours)
    (ours * direction).sum().backward()
    (expected * direction).sum().backward()
    assert_same_gradients(encoder, plain)


def test_what_the_kernels_cannot_take_goes_the_plain_way(breakout):
    plain = build_encoder("small", dueling=False)
    encoder, stacks = accelerate(copy.deepcopy(plain)), next(breakout.batches(2)).observations
    assert_close(encoder(stacks.float()), plain(stacks), atol=1e-4, rtol=1e-4)
    assert encoder.repeating(torch.randint_like(stacks, 256)) is None
    with pytest.raises(RuntimeError):
        encoder(stacks[:, :, :80, :80])
    with pytest.raises(UserError, match="fast_paths=false"):
        torch.autograd.grad(encoder(stacks).sum(), encoder.convs[0].weight, create_graph=True)


def test_an_encoder_that_a_user_has_changed_is_left_alone():
    encoder = build_encoder("small", dueling=False)
    encoder.activations[0][1] = torch.nn.GELU()
    assert not isinstance(accelerate(encoder), modules.OnScreens)


def test_noisy_screens_update_through_autograd(breakout, monkeypatch):
    options = {"batch_size": 4, "target.sync_updates": 2}
    by_hand, fallen_back = (learner_for(breakout, **options) for _ in range(2))
    by_hand.advance(2, 0)
    monkeypatch.setattr(modules, "_NOISY", 0)
    fallen_back.advance(2, 0)
    assert by_hand.network.output.bias.grad is None
    assert fallen_back.network.output.bias.grad is not None
    assert by_hand.read_metrics() == pytest.approx(fallen_back.read_metrics(), rel=1e-3, abs=1e-4)


def test_a_second_backward_pass_gives_the_same_gradients(breakout):
    encoder = accelerate(build_encoder("small", dueling=False, centred=True))
    total, weights = encoder(next(breakout.batches(2)).observations).sum(), [*encoder.parameters()]
    first = torch.autograd.grad(total, weights, retain_graph=True)
    assert_close(torch.autograd.grad(total, weights), first, rtol=0, atol=0)


@given(st.integers(0, 99), st.integers(1, 4), st.integers(3, 9), st.integers(1, 3))
def test_patches_are_distinct_and_in_their_places(seed, samples, side, stride):
    grids = (np.random.default_rng(seed).random((samples, 1, side, side + 1)) < 0.1).astype("i4")
    patches, ids = distinct_patches(grids, (3, 3), (stride, stride))
    windows = np.lib.stride_tricks.sliding_window_view(grids[:, 0], (3, 3), (1, 2))
    np.testing.assert_array_equal(patches.reshape(-1, 3, 3)[ids], windows[:, ::stride, ::stride])
    assert len(np.unique(patches, axis=0)) == len(patches)


@pytest.mark.parametrize("scale", [0.3, 30])
def test_quantile_loss(scale):
    torch.manual_seed(0)
    quantiles, targets = scale * torch.randn(5, 19), scale * torch.randn(5, 13)
    given = quantiles.requires_grad_(), targets, torch.rand(5, 19)
    ours, plain = quantile_huber(*given), losses.quantile_huber(*given)
    assert_close(ours, plain)
    assert_close(*(torch.autograd.grad(each @ targets[:, 0], quantiles) for each in (ours, plain)))


@pytest.mark.parametrize(
    "settings",
    [
        {"n_step": 3, "shift_pixels": 4},
        {"head": "quantile", "double": True, "dr3": 0.001, "target.tau": 0.1},
        {"algo": "dqn", "dueling": False, "loss": "mse", "network": "nature"},
        {"double": True, "prioritized.enabled": True, "algo.alpha": 0.3},
        {"recipe": "paper"},
        {"algo": "qrdqn", "dueling": False, "double": True, "prioritized.enabled": True},
        {"algo": "iql", "prioritized.enabled": True},
        {"algo": "rainbow", "network": "small"},
        {"head": "iqn", "iqn_samples": 8},
        {"algo": "dt", "algo.context": 2},
    ],
    ids=str,
)
def test_updates_equal_the_plain_ones(breakout, settings):
    settings = settings | {"batch_size": 4, "target.sync_updates": 3, "optimizer.lr": 1e-4}
    tuned, plain = (learner_for(breakout, **settings, fast_paths=each) for each in (True, False))
    classes = [{type(each).__module__ for each in one.network.modules()} for one in (tuned, plain)]
    assert classes[0] - classes[1] == {"offline_dqn.fast.modules"}
    start = copy.deepcopy(plain.network.state_dict())
    for learner in (tuned, plain):
        while learner.updates < 5:
            learner.advance(5 - learner.updates, 0)
    assert tuned.read_metrics() == pytest.approx(plain.read_metrics(), rel=1e-3, abs=1e-4)
    for name, weight in plain.network.state_dict().items():
        gap = tuned.network.state_dict()[name] - weight
        assert gap.norm() <= 0.02 * (weight - start[name]).norm() + 1e-6, name
    # Adam's steps hide a gradient's scale; its averages do not.
    for ours, theirs in zip(tuned.network.parameters(), plain.network.parameters(), strict=True):
        mean, expected = tuned.optimizer.state[ours], plain.optimizer.state[theirs]["exp_avg"]
        assert (mean["exp_avg"] - expected).norm() <= 0.02 * expected.norm() + 1e-7


def test_actions_that_a_game_lacks_are_left_out_on_both_paths(breakout, monkeypatch):
    def legal(batch):
        return (torch.arange(4) == batch.actions[:, None]) | (torch.arange(4) == 0)

    monkeypatch.setattr(Batch, "legal", property(legal))
    options = {"batch_size": 8, "target.sync_updates": 3}
    learners = [learner_for(breakout, **options, fast_paths=each) for each in (True, False)]
    assert [learner.advance(3, 0) for learner in learners] == [3, 3]
    tuned, plain = (learner.read_metrics() for learner in learners)
    assert tuned == pytest.approx(plain, rel=1e-3, abs=1e-4)


def test_a_checkpoint_passes_between_the_paths(breakout):
    tuned, plain = (learner_for(breakout, batch_size=4, fast_paths=each) for each in (True, False))
    for source, other in ((plain, tuned), (tuned, plain)):
        source.advance(2, 0)
        other.load_state_dict(source.state_dict())
        source.advance(1, 0)
        other.advance(1, 0)
        assert_close(other.network.state_dict(), source.network.state_dict(), rtol=0, atol=5e-5)
