"""The GPU path. Meta tensors hold no values, so they show anywhere that it reads nothing back."""

import weakref

import pytest
import torch
from support import collect_file, interrupted, learner_for, quick_fit
from torch.testing import assert_close

from offline_dqn import fit
from offline_dqn.data import fixed_memory, online_replay
from offline_dqn.data.sampler import Sampler
from offline_dqn.data.selection import Selection
from offline_dqn.errors import UserError
from offline_dqn.fast.block_target import parts_of
from offline_dqn.fast.cuda_graphs import WARM_UP_CALLS, Recordings
from offline_dqn.storage.verification import verify

CASES = [
    {"recipe": "paper", "target.sync_updates": 8},
    {"recipe": "paper", "algo": "dqn", "target.sync_updates": 8},
    {"prioritized.enabled": True, "double": True, "n_step": 3, "target.tau": 0.01},
    {"head": "rem", "shift_pixels": 4, "dr3": 0.1},
    {"head": "c51", "algo": "bcq"},
    {"head": "hl_gauss", "network": "impala"},
    {"algo": "iql"},
    {"algo": "bc"},
    {"algo": "rainbow", "network": "small"},
    {"algo": "calql", "head": "iqn"},
    {"algo": "crr"},
    {"algo": "dt"},
]
gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("settings", CASES, ids=str)
def test_updates_read_nothing_back_to_the_host(breakout, settings):
    # Fused Adam is torch's own single kernel, and has no meta form.
    learner = learner_for(
        breakout, "meta", **settings | {"optimizer.name": "rmsprop", "batch_size": 256}
    )
    assert learner.advance(8, 0.5) == 1
    assert all(
        weight.grad is not None and weight.grad.is_meta for weight in learner.network.parameters()
    )
    with pytest.raises((RuntimeError, NotImplementedError), match="meta"):
        learner.read_metrics()


def test_frames_decoded_for_a_whole_block_are_those_of_each_batch(breakout):
    sampler = learner_for(breakout, shift_pixels=4).sampler
    block = sampler.batch(Selection([breakout]).rows()[:96].long())
    for part, alone in zip(parts_of(block, block.split(32)), block.split(32), strict=True):
        assert_close(part.observations, alone.observations)
        assert_close(part.next_observations, alone.next_observations)
        assert_close(part.rewards, alone.rewards)
        assert_close(vars(part.to("cpu")), vars(alone.to("cpu")))


def advance_past_capture(learner, blocks=WARM_UP_CALLS + 3):
    for block in range(blocks):
        learner.advance(8, block / 10)


def recording_with(record, dataset, blocks=WARM_UP_CALLS + 3):
    options = {"prioritized.enabled": True, "batch_size": 4, "target.sync_updates": 1}
    learner = learner_for(dataset, **options)
    learner.recordings = record and Recordings(learner, record)
    advance_past_capture(learner, blocks)
    return learner


def test_the_self_check_leaves_no_trace(breakout):
    replays = []
    checked = recording_with(lambda work: lambda: replays.append(work()), breakout)
    plain = recording_with(None, breakout)
    assert len(replays) == 2 + 3
    assert checked.read_metrics() == plain.read_metrics()
    assert_close(checked.network.state_dict(), plain.network.state_dict(), rtol=0, atol=0)


def test_the_self_check_stops_a_recording_that_repeats_its_draws(breakout):
    def record(work):
        frozen = torch.get_rng_state()
        return lambda: (torch.set_rng_state(frozen), work())

    with pytest.raises(UserError, match=r"recorded updates differ.*fast_paths=false"):
        recording_with(record, breakout)


def test_a_learner_is_freed_without_the_garbage_collector(breakout):
    learner = recording_with(lambda work: work, breakout, blocks=1)
    reference = weakref.ref(learner)
    del learner
    assert reference() is None


@gpu
def test_gpu_learners_in_turn_equal_one_alone(breakout):
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        alone, *both = (learner_for(breakout, "cuda", seed=seed) for seed in (1, 1, 2))
        advance_past_capture(alone)
        for block in range(WARM_UP_CALLS + 3):
            for learner in both:
                with torch.cuda.stream(learner.stream):
                    learner.advance(8, block / 10)
    torch.cuda.synchronize()
    assert both[0].read_metrics() == pytest.approx(alone.read_metrics(), rel=1e-3, abs=1e-4)


@gpu
@pytest.mark.parametrize("settings", CASES, ids=str)
def test_gpu_graphs_equal_eager(breakout, settings):
    found = []
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        for graphs in (True, False):
            learner = learner_for(breakout, "cuda", **settings)
            assert learner.recordings
            learner.recordings = learner.recordings if graphs else None
            advance_past_capture(learner)
            found.append((learner.read_metrics(), learner.target.network.state_dict()))
    assert found[0][0] == pytest.approx(found[1][0], rel=1e-2, abs=1e-3)
    assert_close(found[0][1], found[1][1], atol=2e-3, rtol=0)


@gpu
@pytest.mark.parametrize("settings", [CASES[0], CASES[2], CASES[4], CASES[6]], ids=str)
def test_gpu_equals_cpu_within_rounding(breakout, settings):
    found = []
    for device in ("cpu", "cuda"):
        learner = learner_for(breakout, device, **settings)
        batch = learner.sampler.batch(Selection([breakout]).rows()[::31].long().to(device))
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            loss = learner.algorithm.loss(learner.network, learner.target, batch).per_sample
            loss.mean().backward()
        found.append([loss, *(weight.grad for weight in learner.network.parameters())])
    for cpu, cuda in zip(*found, strict=True):
        assert_close(cuda.cpu(), cpu, rtol=0, atol=2e-3 * cpu.abs().max().item())


@gpu
@pytest.mark.parametrize("prioritized", [False, True])
def test_gpu_replays_draw_fresh_samples_without_waiting(breakout, prioritized, monkeypatch):
    drawn, batch = [], Sampler.batch
    monkeypatch.setattr(
        Sampler, "batch", lambda self, rows: drawn.append(rows) or batch(self, rows)
    )
    learner = learner_for(breakout, "cuda", **{"prioritized.enabled": prioritized})
    advance_past_capture(learner)
    calls, before = len(drawn), drawn[-1].clone()
    torch.cuda.set_sync_debug_mode("error")
    try:
        learner.advance(8, 0.5)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(drawn) == calls  # it was a replay
    assert (drawn[-1] != before).float().mean() > 0.8


@gpu
def test_gpu_streams_frames_that_do_not_fit(breakout, monkeypatch):
    monkeypatch.setattr(fixed_memory, "CARD_SHARE", 0)
    learner = learner_for(breakout, "cuda")
    assert learner.sampler.memories[0].tiles.is_cpu
    advance_past_capture(learner)
    assert learner.read_metrics()["loss"] > 0


@gpu
def test_gpu_collects_and_resumes(breakout, tmp_path, monkeypatch):
    monkeypatch.setattr(online_replay, "SPARE_TILE_BYTES", 0)
    options = {"steps": 3000, "warmup_steps": 200, "emulators": 4, "prioritized.enabled": True}
    assert verify(collect_file(tmp_path / "a.h5", game="pong", device="cuda", **options))
    settings = {"device": "cuda", "updates": 128, "checkpoint_seconds": 0}
    interrupted(lambda: quick_fit(breakout, tmp_path, **settings), at_update=64)
    assert quick_fit(breakout, tmp_path, **settings).result["machine"]["device"] != "cpu"


@gpu
def test_gpu_learns_pong(tmp_path):
    assert fit("pong-quickstart", experiment="quickstart", device="cuda", out=tmp_path).score > 0
