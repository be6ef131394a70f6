import threading

import numpy as np
import pytest
from support import collect_file, quick_fit

from offline_dqn import UserError, load_policy
from offline_dqn.agents.heads import HEADS
from offline_dqn.data.memory import GAME_OVER
from offline_dqn.data.sampler import Sampler
from offline_dqn.storage.episode import EndReason
from offline_dqn.training.learner import Learner
from offline_dqn.training.online import OnlinePhase
from offline_dqn.training.playing import Player

SHORT = {"steps": 300, "emulators": 2, "warmup_steps": 20, "steps_per_update": 8}
CART = SHORT | {"env": "CartPole-v1"}
ENCODER = """
from torch import nn

class Tiny(nn.Sequential):
    def __init__(self, shape):
        super().__init__(nn.Linear(shape[0], 8), nn.ReLU())
"""


@pytest.fixture
def phases(monkeypatch):
    """The online phases that ran."""
    seen, close = [], OnlinePhase.close
    monkeypatch.setattr(OnlinePhase, "close", lambda self: (seen.append(self), close(self)))
    return seen


@pytest.fixture(scope="module")
def cartpole(tmp_path_factory):
    out = tmp_path_factory.mktemp("data") / "cartpole.h5"
    return collect_file(out, env="CartPole-v1", policy="random", steps=2000)


def test_online_dqn_improves_at_default_settings(tmp_path, cartpole):
    collect_file(tmp_path / "a.h5", env="CartPole-v1", steps=14_000)
    after = collect_file(
        tmp_path / "b.h5", policy=str(tmp_path / "a.h5"), epsilon=0, steps=2000, emulators=2
    )
    assert cartpole.behaviour_score < 30
    assert after.returns[after.whole].mean() > 100


def test_exploration_and_the_learning_rate_follow_their_schedules(tmp_path, phases):
    schedule = {"exploration": {"start": 0.9, "end": 0.1, "decay_steps": 100}}
    collect_file(tmp_path / "a.h5", **CART, **schedule)
    [phase] = phases
    assert [phase.epsilon(n) for n in (0, 20, 70, 120, 300)] == pytest.approx(
        [0.9, 0.9, 0.5, 0.1, 0.1]
    )
    assert float(phase.learner.optimizer.param_groups[0]["lr"]) == pytest.approx(5e-5)
    assert phase.learner.updates == (300 - 20) // 8


@pytest.mark.parametrize("head", HEADS)
def test_every_head_runs_online_with_every_switch(tmp_path, head, monkeypatch):
    seen, read = [], Learner.read_metrics
    monkeypatch.setattr(Learner, "read_metrics", lambda self: seen.append(read(self)))
    switches = {"double": True, "prioritized.enabled": True, "target.tau": 0.01, "algo": "cql"}
    switches |= {key: 8 for key in HEADS[head].keys if key != "loss"}
    options = CART | {"steps": 60, "batch_size": 8, "noisy": True}
    assert len(collect_file(tmp_path / "a.h5", head=head, **options, **switches)) == 60
    assert seen[-1]["loss"] > seen[-1]["penalty"] > 0


def test_acting_goes_on_while_the_learner_is_busy(tmp_path, monkeypatch):
    played, advance, step = threading.Event(), Learner.advance, Player.step

    def slow(self, *arguments):
        assert played.wait(30)
        return advance(self, *arguments)

    def noting(self):
        stretch = step(self)
        if self.finished:
            played.set()
        return stretch

    unhindered = collect_file(tmp_path / "a.h5", **CART)
    monkeypatch.setattr(Learner, "advance", slow)
    monkeypatch.setattr(Player, "step", noting)
    hindered = collect_file(tmp_path / "b.h5", **CART)
    assert hindered.header.provenance == unhindered.header.provenance
    assert hindered.content_hash == unhindered.content_hash


def test_noise_alone_explores(tmp_path, phases):
    greedy = CART | {"steps": 1500, "warmup_steps": 2000, "exploration": {"start": 0, "end": 0}}
    for noisy in (False, True):
        dataset = collect_file(tmp_path / f"{noisy}.h5", noisy=noisy, **greedy)
        frames = np.concatenate([episode.observations for episode in dataset.episodes()])
        assert (load_policy(dataset.path)(frames) != dataset.actions).any() == noisy


@pytest.mark.parametrize("beside_a_log", [False, True])
def test_lost_lives_end_returns_only_where_no_log_is_mixed_in(
    tmp_path, phases, breakout, beside_a_log
):
    options = {"game": "breakout", "steps": 400, "emulators": 1}
    options |= {"dataset": str(breakout.path)} if beside_a_log else {}
    dataset = collect_file(tmp_path / "a.h5", **options)
    endings = (phases[0].learner.sampler.memories[0].kinds == GAME_OVER).sum()
    games = (dataset.end_reasons == EndReason.GAME_OVER).sum()
    assert games
    assert endings == games if beside_a_log else endings >= 5 * games  # Breakout gives five lives
    if beside_a_log:
        with pytest.raises(UserError, match="does not mark lost lives"):
            collect_file(tmp_path / "b.h5", returns_stop_at_lost_life=True, **options)


def test_a_run_goes_on_with_its_own_algorithm_subset_and_settings(
    cartpole, tmp_path, phases, monkeypatch
):
    own = {"n_step": 2, "gamma": 0.9, "double": True, "batch_size": 48, "alpha": 0.7}
    run = quick_fit(cartpole, tmp_path, "calql", subset={"fraction": 0.2}, **own)
    from_log, batch = [], Sampler.batch

    def spying(self, rows):
        from_log.extend((rows >= self.first_rows[1]).tolist())
        return batch(self, rows)

    monkeypatch.setattr(Sampler, "batch", spying)
    options = SHORT | {"start_from": str(run.folder), "dataset": str(cartpole.path)}
    dataset = collect_file(tmp_path / "a.h5", dataset_share=0.25, optimizer={"lr": 1e-9}, **options)
    assert np.mean(from_log) == pytest.approx(0.25, abs=0.05)
    learner, used = phases[0].learner, dataset.header.provenance["settings"]
    assert learner.algorithm == run.policy.algorithm
    assert (used["n_step"], learner.sampler.gamma, used["batch_size"]) == (2, 0.9, 48)
    assert (used["exploration.start"], used["returns_stop_at_lost_life"]) == (0.1, False)
    assert dataset.header.provenance["mixed_with"] == cartpole.subset(0.2).content_hash
    frames, after = next(cartpole.episodes()).observations, load_policy(dataset.path)
    np.testing.assert_allclose(after.decide(frames)[1], run.policy.decide(frames)[1], atol=1e-3)
    assert after.weights_sha256 != run.policy.weights_sha256

    monkeypatch.setattr(Sampler, "batch", batch)
    again = collect_file(tmp_path / "b.h5", **SHORT, start_from=str(dataset.path), algo="dqn")
    used = again.header.provenance["settings"]
    assert (used["algo.name"], used["n_step"], used["optimizer.lr"]) == ("dqn", 2, 1e-9)
    assert used["algo.double"]
    with pytest.raises(UserError, match="has head=scalar"):
        collect_file(tmp_path / "c.h5", **options, head="rem")


def test_your_own_encoder_learns_and_is_asked_for_again(tmp_path):
    (tmp_path / "tiny.py").write_text(ENCODER)
    network, agent = f"{tmp_path}/tiny.py:Tiny", str(tmp_path / "a.agent.pt")
    collect_file(tmp_path / "a.h5", network=network, **CART)
    with pytest.raises(UserError, match=r"network=FILE\.py:Tiny"):
        collect_file(tmp_path / "b.h5", policy=agent, steps=9)
    assert len(collect_file(tmp_path / "b.h5", policy=agent, network=network, steps=9)) == 9
    assert len(collect_file(tmp_path / "c.h5", start_from=agent, network=network, **SHORT)) == 300


def test_the_hints_for_a_foreign_log_work(tmp_path):
    rng = np.random.default_rng(0)
    log = {"observations": rng.integers(1, 255, (20, 84, 84), np.uint8), "rewards": np.zeros(20)}
    log |= {"actions": rng.integers(6, size=20), "terminals": np.arange(20) % 10 == 9}
    np.savez(tmp_path / "log.npz", **log)
    options = {"game": "pong", "steps": 3, "emulators": 1, "dataset": str(tmp_path / "log.npz")}
    with pytest.raises(UserError, match="protocol="):
        collect_file(tmp_path / "a.h5", **options)
    dataset = collect_file(tmp_path / "a.h5", protocol="noop_starts", **options)
    assert dataset.header.protocol.noop_max == 30
