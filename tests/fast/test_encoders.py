import math

import pytest
import torch
from torch.testing import assert_close

from offline_dqn.agents.encoders import build_encoder, fit_inputs, is_screen
from offline_dqn.agents.layers import OutputLinear, initialise_as_dopamine
from offline_dqn.envs.environment import Observations
from offline_dqn.errors import UserError

SHAPES = [(4,), (1,), (1, 1), (3, 40), (7, 7, 3), (3, 9, 12), (36, 36), (210, 160, 3), (2, 2, 2, 2)]


@pytest.mark.parametrize("stack", [1, 2])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_small_network_takes_any_shape(shape, stack):
    torch.manual_seed(0)
    observations = Observations(frame_shape=shape, dtype="uint8", stack=stack)
    encoder = build_encoder("small", False, True, observations)
    features = encoder(torch.randint(256, (2, *observations.shape), dtype=torch.uint8))
    assert features.shape == (2, encoder.width) and not torch.equal(*features)
    assert sum(weight.numel() for weight in encoder.parameters()) < 5e6


@pytest.mark.parametrize("name", ["nature", "dopamine", "impala"])
def test_other_networks_take_images_and_refuse_vectors(name):
    image = Observations(frame_shape=(37, 50, 3), dtype="uint8")
    stacks = torch.zeros(2, *image.shape, dtype=torch.uint8)
    assert build_encoder(name, False, False, image)(stacks).shape == (2, 512)
    with pytest.raises(UserError, match="network=small"):
        build_encoder(name, False, False, Observations(frame_shape=(4,), dtype="float32"))


@pytest.mark.parametrize("shape", [(3,), (5, 5, 3)], ids=str)
def test_inputs_are_standardised_by_saved_statistics(shape):
    observations = Observations(frame_shape=shape, dtype="float32")
    data = torch.randn(200, *shape) * torch.tensor([100.0, 0.01, 0.0]) + 7
    fitted, loaded = (build_encoder("small", False, False, observations) for _ in range(2))
    fit_inputs(fitted, data.mean(0), data.std(0, correction=0))
    loaded.load_state_dict(fitted.state_dict())
    seen = next(loaded.children())(data).reshape(-1, 3)
    assert not is_screen(observations)
    assert_close(seen.mean(0), torch.zeros(3), atol=1e-3, rtol=0)
    assert_close(seen.std(0), torch.tensor([1.0, 1.0, 0.0]), atol=1e-2, rtol=0)


def test_dopamines_network_pads_as_tensorflow_does():
    encoder = build_encoder("dopamine", dueling=False)
    assert encoder.paddings == [(2, 2, 2, 2), (1, 2, 1, 2), (1, 1, 1, 1)]
    assert encoder.hidden[0].in_features == 7744


@pytest.mark.parametrize("xavier", [True, False])
def test_dopamines_initialisations(xavier):
    layers = torch.nn.ModuleList([torch.nn.Conv2d(32, 64, 4), OutputLinear(512, 100)])
    initialise_as_dopamine(layers, xavier)
    for layer, fan_out in zip(layers, (1024, 100), strict=True):
        variance = 2 / (512 + fan_out) if xavier else 1 / math.sqrt(3) / 512
        assert layer.weight.var().item() == pytest.approx(variance, rel=0.03)
        assert layer.weight.abs().max() <= math.sqrt(3 * variance) and not layer.bias.any()
