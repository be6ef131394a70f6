"""Every loss against answers worked by hand. Decoy values sit where a wrong choice would look."""

import math
from types import SimpleNamespace

import pytest
import torch
from torch import tensor
from torch.testing import assert_close

from offline_dqn.agents import losses
from offline_dqn.agents.bc import BC
from offline_dqn.agents.bcq import BCQ, ConstrainedQNetwork
from offline_dqn.agents.calql import CalQL
from offline_dqn.agents.cql import CQL
from offline_dqn.agents.crr import CRR
from offline_dqn.agents.dqn import DQN
from offline_dqn.agents.fqe import FQE
from offline_dqn.agents.heads import HEADS
from offline_dqn.agents.iql import IQL
from offline_dqn.agents.networks import Decision, Network, QNetwork
from offline_dqn.agents.noise import NoisyLinear, resample_noise
from offline_dqn.agents.optimizers import CentredRMSProp
from offline_dqn.settings import Architecture

LN2, LN3 = math.log(2), math.log(3)


def architecture(**changes):
    plain = {"network": "small", "dueling": False, "head": "scalar", "loss": "huber"}
    sizes = {"centre_small": False, "quantiles": 2, "rem_members": 2, "bins": 3, "max_value": 1.0}
    return Architecture(**plain | sizes | changes)


def head(name, **changes):
    return HEADS[name](architecture(head=name, **changes), 4)


def test_huber_and_squared():
    predictions, targets = tensor([0.0, 0.0, 1.0]), tensor([0.5, 3.0, -1.0])
    assert_close(losses.huber(predictions, targets), tensor([0.125, 2.5, 1.5]))
    assert_close(losses.squared(predictions, targets), tensor([0.25, 9.0, 4.0]))


def test_conservative_penalty():
    q_values = tensor([[0.0, LN3], [0.0, LN3]]) + 7
    expected = tensor([math.log(4), math.log(4 / 3)])
    assert_close(losses.conservative_penalty(q_values, tensor([0, 1])), expected)


def test_quantile_huber():
    # Level 1/4 at 0: errors 0.5 and 3 cost (0.125 + 2.5) / 4.
    # Level 3/4 at 1: errors -0.5 and 2 cost 0.125 / 4 + 1.5 * 3/4.
    quantiles = tensor([[0.0, 1.0]], requires_grad=True)
    loss = losses.quantile_huber(quantiles, tensor([[3.0, 0.5]]))
    loss.backward()
    assert_close(loss, tensor([(0.65625 + 1.15625) / 2]))
    assert_close(quantiles.grad, tensor([[-1.5 / 4, 0.5 / 4 - 0.75]]) / 2)


def test_iqn_weighs_each_quantile_by_its_own_level():
    # As above, at levels 0.1 and 0.5. The target's levels are decoys.
    chosen, following = tensor([[0.0, 1.0, 0.1, 0.5]]), tensor([[4.0, -1.0, 0.9, 0.9]])
    iqn = head("iqn", iqn_samples=2)
    loss = iqn.td_loss(chosen, following, tensor([1.0]), tensor([0.5]))
    assert_close(loss, tensor([(0.1 * 2.625 + 0.5 * 1.625) / 2]))
    assert_close(iqn.q_values(following), tensor([1.5]))


def test_iqn_learns_a_distribution_and_not_only_its_mean():
    torch.manual_seed(0)
    iqn, layer = head("iqn", iqn_samples=8), torch.nn.Linear(4, 1)
    optimizer = torch.optim.Adam([*iqn.parameters(), *layer.parameters()], 0.05)

    def quantiles():
        return iqn.outputs(torch.ones(32, 4), lambda features: layer(features)[..., None])[:, 0]

    for _ in range(150):
        rewards = torch.tensor([0.0, 0, 0, 20]).repeat(8)
        optimizer.zero_grad()
        iqn.td_loss(quantiles(), torch.zeros(32, 16), rewards, torch.zeros(32)).mean().backward()
        optimizer.step()
    iqn.eval()
    assert (quantiles()[0, :8] > 10).tolist() == [False] * 6 + [True] * 2


def test_noise_is_factorised_drawn_in_training_and_held_on_request():
    layer, inputs = NoisyLinear(16, 3), torch.randn(5, 16)
    assert_close(layer.weight_sigma, torch.full((3, 16), 0.5 / 4))
    assert not torch.equal(layer(inputs), layer(inputs))
    assert_close(layer.eval()(inputs), inputs @ layer.weight.T + layer.bias)
    resample_noise(layer, torch.Generator().manual_seed(0))
    normal = torch.randn(19, generator=torch.Generator().manual_seed(0))
    by_output, by_input = (normal / normal.abs().sqrt()).split([3, 16])
    weight = layer.weight + layer.weight_sigma * by_output.outer(by_input)
    assert_close(layer(inputs), inputs @ weight.T + layer.bias + layer.bias_sigma * by_output)


def test_c51_moves_mass_to_the_nearest_atoms():
    # Atoms -1, 0, 1 move to 0.25, 0.75 and 1.25, which is clipped to 1.
    following = tensor([[0.5, 0.25, 0.25]]).log()
    target = tensor([0.0, 0.5 * 0.75 + 0.25 * 0.25, 0.5 * 0.25 + 0.25 * 0.75 + 0.25])
    chosen = tensor([[0.25, 0.25, 0.5]]).log()
    loss = head("c51").td_loss(chosen, following, tensor([0.75]), tensor([0.5]))
    assert_close(loss, (target[1] * 2 * LN2 + target[2] * LN2)[None])
    assert_close(head("c51").q_values(following), tensor([-0.25]))


def test_hl_gauss_blurs_the_scalar_target():
    # Two bins on [-1, 1] have centres -0.5 and 0.5, and sigma 0.75. The target is 0.625 + 0.5 / 4.
    following = chosen = tensor([[0.0, LN3]])
    below = [(1 + math.erf(z / math.sqrt(2))) / 2 for z in (-1.75 / 0.75, -1, 0.25 / 0.75)]
    lower = (below[1] - below[0]) / (below[2] - below[0])
    loss = head("hl_gauss", bins=2).td_loss(chosen, following, tensor([0.625]), tensor([0.5]))
    assert_close(loss, tensor([lower * math.log(4) + (1 - lower) * math.log(4 / 3)]))


def test_expectile_and_feature_overlap():
    assert_close(losses.expectile(tensor([2.0, -2.0]), 0.8), tensor([3.2, 0.8]))
    assert_close(losses.feature_overlap(tensor([[1.0, 2]]), tensor([[3.0, -4]])), tensor([5.0]))


class Table(QNetwork):
    """Its "frames" are its features, and its first features are its outputs."""

    def __init__(self, head_name="scalar"):
        Network.__init__(self)
        self.has_layer_norm = False
        self.head, self.encoder = head(head_name), torch.nn.Identity()
        self.logits = lambda features: features[:, 3:6]
        self.state_value = lambda features: features[:, 6:]

    def outputs(self, features):
        return features[:, : 3 * self.head.size].unflatten(1, (3, -1))


def one_step(now, after, frozen):
    """Action 1 was logged, with reward 1 and discount 0.5."""
    batch = SimpleNamespace(
        observations=tensor([now]),
        next_observations=tensor([after]),
        actions=tensor([1]),
        rewards=tensor([1.0]),
        discounts=tensor([0.5]),
        legal=None,
        returns_to_go=tensor([2.0]),
    )
    outputs = tensor([frozen]).unflatten(1, (3, -1))
    return SimpleNamespace(next_outputs=lambda _: outputs, outputs=lambda _: outputs), batch


STEP = one_step(now=[9.0, 1.0, 0.0], after=[0.0, 1.0, 5.0], frozen=[8.0, 6.0, 4.0])


@pytest.mark.parametrize(("double", "error"), [(False, 4.0), (True, 2.0)])
def test_dqn_and_double_dqn(double, error):
    loss = DQN(double=double).loss(Table(), *STEP)
    assert_close(loss.td_errors, tensor([error]))
    assert_close(loss.per_sample, tensor([error - 0.5]))


def test_cql_and_dr3_add_their_weighted_terms():
    penalty = math.log(math.exp(9) + math.e + 1) - 1
    assert_close(CQL(alpha=2).loss(Table(), *STEP).per_sample, tensor([3.5 + 2 * penalty]))
    assert_close(DQN(dr3=0.1).loss(Table(), *STEP).per_sample, tensor([3.5 + 0.1 * 1]))


def test_cal_ql_pushes_down_no_value_below_the_logged_return():
    step = one_step(now=[3.0, 1.0, 0.0], after=[0.0] * 3, frozen=[0.0] * 3)
    q_values = step[1].observations.requires_grad_()
    penalty = CalQL(alpha=1).loss(Table(), *step).metrics["penalty"]
    assert_close(penalty, tensor([math.log(math.exp(3) + 2 * math.exp(2)) - 1]))
    penalty.backward()
    assert_close(q_values.grad, tensor([[math.e / (math.e + 2), -1, 0]]))


@pytest.mark.parametrize(
    ("settings", "weight"),
    [({"beta": 2}, math.exp(0.5)), ({"max_weight": 2}, 2), ({"weighting": "binary"}, 1)],
)
def test_crr(settings, weight):
    class Pair(Table):
        def forward(self, features):
            return features.view(1, 2, 3)

    # The policy is (1/4, 1/2, 1/4): it is worth 2 here, and 4 next, where the best action has 16.
    target, batch = one_step([0.0, LN2, 0, 6, 3, -4], [0.0] * 6, [0.0] * 3)
    target.next_outputs = lambda _: tensor([[[0.0, LN2, 0], [16, 1, -2]]])
    batch.rewards = tensor([4.0])
    loss = CRR(**settings).loss(Pair(), target, batch)
    assert_close(loss.per_sample, tensor([(4 + 2 - 3 - 0.5) + weight * LN2]))


def test_rem_picks_the_next_action_under_the_mixture(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "uniform_", lambda *_, **__: tensor([[0.6], [0.2]]))
    # Mixed 3:1, the frozen actions are worth 6, 5 and 0; by their plain means the second would win.
    step = one_step([0.0, 0, 2, -2, 0, 0], [0.0] * 6, frozen=[8.0, 0, 0, 20, 0, 0])
    assert_close(DQN().loss(Table("rem"), *step).per_sample, tensor([(1 + 3 - 1) - 0.5]))


def test_bcq_bootstraps_only_from_likely_actions():
    class Constrained(Table, ConstrainedQNetwork):
        _log_threshold = math.log(0.3)

    # Online Q prefers action 2, which is too unlikely, and then action 1, whose frozen value is 6.
    step = one_step(
        [9.0, 1, 0, 0, LN2, 0], [0.0, 1, 5, 0, math.log(0.4), math.log(0.2)], [8.0, 6, 4]
    )
    expected = (1 + 3 - 1 - 0.5) + LN2 + 0.01 * LN2**2 / 3
    assert_close(BCQ().loss(Constrained(), *step).per_sample, tensor([expected]))


@pytest.mark.parametrize(("max_weight", "weight"), [(100, math.exp(1.5)), (2, 2)])
def test_iql(max_weight, weight):
    step = one_step([9.0, 1, 0, 0, LN2, 0, 5.5], [9.0, 9, 9, 0, 0, 0, 4], frozen=[8.0, 6, 4])
    expected = (1 + 2 - 1 - 0.5) + 0.8 * 0.5**2 + weight * LN2
    assert_close(IQL(max_weight=max_weight).loss(Table(), *step).per_sample, tensor([expected]))


def test_behaviour_cloning():
    step = one_step([0.0, LN2, 0.0], [0.0] * 3, [0.0] * 3)
    assert_close(BC().loss(lambda logits: logits, *step).per_sample, tensor([LN2]))


def test_fitted_q_evaluation_follows_the_policy():
    class PrefersTheMiddle(Network):
        def decide(self, stacks):
            return Decision(tensor([[0.0, 1.0, 0.0]]))

    assert_close(FQE(policy=PrefersTheMiddle()).loss(Table(), *STEP).td_errors, tensor([3.0]))


def test_dueling_adds_the_value_to_centred_advantages():
    network = QNetwork(architecture(dueling=True), 3)
    network.output.bias.data, network.value.bias.data = tensor([1.0, 2, 6]), tensor([10.0])
    assert_close(network.q_values(torch.zeros(1, 256)), tensor([[8.0, 9, 13]]))


def test_rmsprop_has_eps_under_the_root():
    weight = torch.nn.Parameter(tensor([1.0]))
    weight.grad = tensor([2.0])
    CentredRMSProp([weight], tensor(0.1), eps=0.3).step()
    assert_close(weight.data, tensor([1 - 0.1 * 2 / math.sqrt(0.95 + 0.2 - 0.1**2 + 0.3)]))
