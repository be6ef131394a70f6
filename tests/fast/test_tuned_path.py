"""The default path against a learner written the plain way."""

import copy

import pytest
import torch
from support import learner_for
from torch.nn import functional
from torch.testing import assert_close

from offline_dqn.agents import layers, windows
from offline_dqn.agents.encoders import build_encoder


def plain_features(encoder, stacks):
    features = stacks.double() / 255
    for conv, activation in zip(encoder.convs, encoder.activations, strict=True):
        features = functional.conv2d(features, conv.weight, conv.bias, conv.stride)
        features = activation(features.permute(0, 2, 3, 1).clone()).permute(0, 3, 1, 2)
    linear, activation = encoder.hidden
    if encoder._centred:
        features = features - features.mean((2, 3), keepdim=True)
    flat = features.permute(0, 2, 3, 1).flatten(1)
    return activation(functional.linear(flat, linear.weight, linear.bias))


def plain_outputs(network, stacks):
    features = plain_features(network.encoder, stacks)
    if network.value is None:
        return (features @ network.output.weight + network.output.bias).unflatten(1, (4, -1))
    left, right = features.chunk(2, 1)
    advantages = (right @ network.output.weight + network.output.bias).unflatten(1, (4, -1))
    value = left @ network.value.weight + network.value.bias
    return value[:, None] + advantages - advantages.mean(1, keepdim=True)


def plain_cql_loss(network, target, batch, double, alpha):
    rows = torch.arange(len(batch.actions))
    outputs = plain_outputs(network, batch.observations)
    with torch.no_grad():
        frozen = plain_outputs(target, batch.next_observations)
        judge = plain_outputs(network, batch.next_observations) if double else frozen
        best = frozen[rows, judge.mean(2).argmax(1)]
        targets = batch.rewards[:, None] + batch.discounts[:, None] * best
    errors = targets[:, None, :] - outputs[rows, batch.actions][:, :, None]
    td = torch.where(errors.abs() <= 1, errors**2 / 2, errors.abs() - 0.5)
    if (size := outputs.shape[2]) > 1:
        td = td * ((torch.arange(size)[:, None] + 0.5) / size - (errors < 0).double()).abs()
    q_values = outputs.mean(2)
    penalty = q_values.logsumexp(1) - q_values[rows, batch.actions]
    return (td.mean(2).sum(1) + alpha * penalty).mean()


def assert_same_gradients(ours, plain):
    for (name, tuned), reference in zip(ours.named_parameters(), plain.parameters(), strict=True):
        scale = reference.grad.abs().max().item()
        assert_close(tuned.grad.double(), reference.grad, rtol=0, atol=2e-3 * scale, msg=name)


@pytest.mark.parametrize("network", ["small", "nature"])
@pytest.mark.parametrize("frames", ["real", "one", "black", "noise"])
def test_encoder_outputs_and_gradients(breakout, network, frames, monkeypatch):
    torch.manual_seed(0)
    real = next(breakout.batches(8)).observations
    noise = torch.randint(256, real.shape, dtype=torch.uint8)
    stacks = {"real": real, "one": real[:1], "black": real * 0, "noise": noise}[frames]
    encoder = build_encoder(network, dueling=False)
    plain = copy.deepcopy(encoder).double()
    calls, convolve = [], windows.convolve
    monkeypatch.setattr(windows, "convolve", lambda *given: calls.append(1) or convolve(*given))
    ours, expected = encoder(stacks), plain_features(plain, stacks)
    assert bool(calls) == (frames != "noise")
    assert_close(ours, expected.float(), atol=1e-4, rtol=1e-4)
    direction = torch.randn_like(ours)
    (ours * direction).sum().backward()
    (expected * direction).sum().backward()
    assert_same_gradients(encoder, plain)


def test_silent_units_are_skipped_without_changing_anything():
    torch.manual_seed(0)
    into, out = layers.IntoReLU(40, 30), layers.OutOfReLU(30, 200)
    into.bias.data[::2] = -100
    inputs = torch.randn(5, 40, requires_grad=True)
    weights = [inputs, *into.parameters(), *out.parameters()]
    ours = out(into(inputs).relu())
    plain = (inputs @ into.weight.t() + into.bias).relu() @ out.weight + out.bias
    assert_close(ours, plain)
    assert_close(*(torch.autograd.grad(each.square().sum(), weights) for each in (ours, plain)))


@pytest.mark.parametrize(
    "settings",
    [
        {"head": "scalar", "double": False, "n_step": 3, "target.sync_updates": 3},
        {"head": "quantile", "double": True, "target.tau": 0.1},
        {"recipe": "paper", "double": False, "target.sync_updates": 3},
    ],
    ids=str,
)
def test_every_update_has_the_plain_loss_and_gradients(breakout, settings, monkeypatch):
    learner = learner_for(breakout, batch_size=8, **settings, **{"algo.alpha": 0.5})
    target = copy.deepcopy(learner.network).double()
    update, losses = learner._update, []

    def checked_update(batch):
        plain = copy.deepcopy(learner.network).double()
        plain.zero_grad()
        loss = plain_cql_loss(plain, target, batch, settings["double"], 0.5)
        loss.backward()
        losses.append(loss.item())
        update(batch)
        assert_same_gradients(learner.network, plain)
        tau = settings.get("target.tau") or float(len(losses) % 3 == 0)
        for old, new in zip(target.parameters(), learner.network.parameters(), strict=True):
            old.data = (1 - tau) * old.data + tau * new.data

    monkeypatch.setattr(learner, "_update", checked_update)
    while learner.updates < 7:
        learner.advance(7 - learner.updates, 0)
    assert len(losses) == 7
    assert learner.read_metrics()["loss"] == pytest.approx(sum(losses) / 7, rel=1e-4)


def test_importance_weights_scale_the_gradient_and_errors_become_priorities(breakout):
    options = {"prioritized.enabled": True, "prioritized.exponent": 0.5, "algo": "dqn"}
    learner = learner_for(breakout, **options)
    rows, tree = torch.tensor([3, 9]), learner._priorities
    tree.prioritise(rows, torch.tensor([1.0, 16.0]))
    batch, expected = learner.sampler.batch(rows), copy.deepcopy(learner.network)
    loss = learner.algorithm.loss(expected, learner.target, batch)
    (loss.per_sample * torch.tensor([1.0, 0.25])).mean().backward()
    learner._update(batch)
    assert_same_gradients(learner.network, expected.double())
    weights = loss.td_errors.abs().sqrt()
    assert_close(tree.importance(rows, torch.tensor(1.0)), weights.min() / weights)
