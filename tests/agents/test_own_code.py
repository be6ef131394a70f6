"""Users' encoders and algorithms: how they are found, and when they count as the same."""

import importlib
import sys

import pytest
import torch
from corridor import OWN, QUICK, STATES, VALID, advance, assert_onnx_agrees, learner_on, walk
from support import STORED

from offline_dqn import UserError
from offline_dqn.agents.dqn import DQN
from offline_dqn.agents.own_code import code_hash, load_class, source_of
from offline_dqn.agents.policy import read_policy


class Tiny(torch.nn.Module):
    """An odd width, which cannot be halved."""

    def __init__(self, observation_shape):
        super().__init__()
        self.linear = torch.nn.Linear(*observation_shape, 33)

    def forward(self, observations):
        return self.linear(8 * (observations - 100)).relu()


class PartlyFrozen(torch.nn.Sequential):
    def __init__(self, observation_shape):
        super().__init__(torch.nn.BatchNorm1d(4).eval(), torch.nn.BatchNorm1d(4))
        self.register_buffer("halved", torch.ones((), dtype=torch.bfloat16))


class Squashed(DQN):
    """Its weights fit a plain network, which would act otherwise."""

    def build_network(self, architecture, num_actions):
        network = super().build_network(architecture, num_actions)
        network.encoder.append(torch.nn.Tanh())
        return network


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def write(folder, **files):
    for name, text in files.items():
        path = folder / f"{name.replace('__', '/')}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


@pytest.mark.parametrize(("algo", "head"), [p for p in VALID if p[0] == "cql" or p[1] == "scalar"])
def test_an_own_encoder_trains_and_reloads_under_any_algorithm(corridor, tmp_path, algo, head):
    learner, policy = learner_on([corridor], algo, head=head, network=source_of(Tiny))
    before = policy.network.encoder.module.linear.weight.clone()
    advance(learner, 2, 4)
    assert not torch.equal(policy.network.encoder.module.linear.weight, before)
    policy.save(tmp_path / "policy.pt")
    assert walk(read_policy(tmp_path / "policy.pt", network=Tiny)) == walk(policy)


def test_it_learns_and_exports(corridor, tmp_path):
    keys = QUICK | OWN["cql"] | {"optimizer.lr": 0.02}
    learner, policy = learner_on([corridor], "cql", network=source_of(Tiny), **keys)
    advance(learner, 160, 160)
    assert walk(policy) == [0, 0, 0]
    assert_onnx_agrees(policy, STATES, tmp_path)


def test_a_stored_policy_of_format_2_acts_as_it_did():
    policy = read_policy(STORED / "format2-policy.pt", network=Tiny)
    assert (walk(policy), walk(policy.aiming_at(-1))[:2]) == ([0, 0, 0], [0, 1])


def test_a_policy_file_names_no_code_to_run(corridor, tmp_path):
    path = tmp_path / "policy.pt"
    learner_on([corridor], "cql", network=source_of(Tiny))[1].save(path)
    content = torch.load(path)
    assert content["architecture"]["network"] == "FILE.py:Tiny"
    write(tmp_path, theirs=f"open({str(tmp_path / 'ran')!r}, 'w')")
    content["architecture"]["network"] = f"{tmp_path}/theirs.py:Tiny"
    torch.save(content, path)
    with pytest.raises(UserError, match=r"network=FILE\.py:Tiny"):
        read_policy(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("class E(nn.Identity):\n def forward(self, x): return x[:, None]", r"\(3, 1, 4\)"),
        ("class E(nn.Identity):\n def forward(self, x): return x, x", "not to a tuple"),
        ("class E(nn.Module):\n def __init__(self): pass", r"E\(\(4,\)\) must map"),
        ("class E: pass", "no subclass of Module"),
        ("class E(:", "line 2"),
        ("import no_such_helper", "no_such_helper"),
    ],
)
def test_an_encoder_that_breaks_the_contract_is_told_how(corridor, tmp_path, body, message):
    write(tmp_path, mine=f"from torch import nn\n{body}")
    with pytest.raises(UserError, match=message):
        learner_on([corridor], "cql", network=f"{tmp_path}/mine.py:E")


@pytest.mark.parametrize(
    "reading",
    [
        "import helper\ndef scale(): return helper.SCALE",
        "from .helper import SCALE\ndef scale(): return SCALE",
        "def scale():\n from parts.deep import SCALE\n return SCALE",
        "import importlib\ndef scale(): return importlib.import_module('helper').SCALE",
    ],
)
def test_an_edit_to_a_helper_is_run_and_changes_the_hash(tmp_path, reading):
    def load(folder, helper):
        mine = f"{reading}\nclass A:\n scale = scale"
        write(tmp_path / folder, mine=mine, helper=helper, parts__deep="from helper import SCALE")
        kind = load_class(f"{tmp_path / folder}/mine.py:A", object, "network")
        return kind.scale(), code_hash(kind)

    scale, first = load("a", "SCALE = 1")
    assert scale == 1
    assert load("a", '"""Said anew."""\n\nSCALE = (1)  # one\n') == (1, first)
    scale, edited = load("a", "SCALE = 2")
    assert (scale, edited != first) == (2, True)
    assert load("elsewhere", "SCALE = 1") == (1, first)


def test_a_class_whose_file_changed_after_its_import_is_refused_until_reloaded(tmp_path):
    sys.path.insert(0, str(tmp_path))
    write(tmp_path, in_a_notebook="class A: size = 1")
    module = importlib.import_module("in_a_notebook")
    before = code_hash(module.A)
    write(tmp_path, in_a_notebook="class A: size = 22")
    with pytest.raises(UserError, match="reload it"):
        code_hash(module.A)
    assert code_hash(importlib.reload(module).A) != before


def test_a_network_that_an_algorithm_altered_is_not_loaded_without_it(corridor, tmp_path):
    learner_on([corridor], "dqn", Squashed)[1].save(tmp_path / "policy.pt")
    with pytest.raises(UserError, match=r"algorithm=FILE\.py:Squashed"):
        read_policy(tmp_path / "policy.pt")
    assert read_policy(tmp_path / "policy.pt", algorithm=Squashed)(STATES).shape == (4,)


def test_classes_that_a_function_makes_differ_by_its_arguments():
    def made(widths, activation=torch.nn.ReLU, scale=1.0):
        class Encoder(torch.nn.Sequential):
            gain = scale

            def __init__(self, observation_shape):
                super().__init__(*map(torch.nn.LazyLinear, widths), activation())

        return code_hash(Encoder)

    assert made([8]) == made([8])
    assert len({made([8]), made([16]), made([8], torch.nn.Tanh), made([8], scale=2.0)}) == 4


def test_an_encoders_frozen_part_stays_frozen(corridor):
    learner, policy = learner_on([corridor], "cql", network=source_of(PartlyFrozen))
    before = policy.weights_sha256
    walk(policy)
    advance(learner, 2, 4)
    assert [norm.num_batches_tracked for norm in policy.network.encoder.module] == [0, 2]
    assert policy.weights_sha256 != before
