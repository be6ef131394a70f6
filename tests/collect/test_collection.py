import resource
import signal

import cv2
import h5py
import numpy as np
import pytest
from ale_py import ALEInterface, roms
from support import collect_file, interrupted, run, start, wait_for

from offline_dqn import UserError, load_dataset, load_policy
from offline_dqn.agents.heads import HEADS
from offline_dqn.data.online_replay import Replay
from offline_dqn.data.sampler import Sampler
from offline_dqn.envs.emulator import collection_seeds, evaluation_seeds
from offline_dqn.files import sole_writer
from offline_dqn.storage.verification import verify
from offline_dqn.training.learner import Learner

TINY = {"game": "pong", "steps": 200, "emulators": 2, "warmup_steps": 40, "batch_size": 8}
TINY |= {"protocol.max_episode_steps": 30, "exploration.decay_steps": 50, "replay_capacity": 64}


def bare_emulator(game, seed):
    ale = ALEInterface()
    ale.setInt("random_seed", int(seed))
    ale.setFloat("repeat_action_probability", 0.25)
    ale.loadROM(roms.get_rom_path(game))
    return ale


@pytest.mark.parametrize("game", ["breakout", "qbert"])
def test_a_bare_emulator_replays_the_file_bit_for_bit(breakout, tmp_path, game):
    path = breakout.path
    if game == "qbert":  # an online agent, and rewards above 1
        changes = {"game": game, "steps": 401, "protocol.max_episode_steps": 150}
        path = collect_file(tmp_path / "qbert.h5", **TINY | changes).path
    with h5py.File(path) as file:
        names = (
            "observations",
            "actions",
            "rewards",
            "terminals",
            "timeouts",
            "episodes/emulator_seed",
        )
        frames, actions, rewards, terminals, timeouts, seeds = (file[name][:] for name in names)
    assert rewards.max() == {"breakout": 1, "qbert": 25}[game]
    emulators = {seed: bare_emulator(game, seed) for seed in set(seeds)}
    episodes = np.split(np.arange(len(actions)), np.flatnonzero(terminals | timeouts)[:-1] + 1)
    for seed, rows in zip(seeds, episodes, strict=True):
        ale = emulators[seed]
        ale.reset_game()
        screens = [ale.getScreenGrayscale()]
        for row in rows:
            frame = cv2.resize(np.max(screens[-2:], 0), (84, 84), interpolation=cv2.INTER_AREA)
            np.testing.assert_array_equal(frames[row], frame)
            reward, screens = 0, []
            while len(screens) < 4 and not ale.game_over():
                reward += ale.act(ale.getMinimalActionSet()[actions[row]])
                screens.append(ale.getScreenGrayscale())
            assert (rewards[row], terminals[row]) == (reward, ale.game_over())


def test_a_seed_fixes_the_dataset_and_the_agent(tmp_path):
    found = []
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        dataset = collect_file(tmp_path / f"{name}.h5", seed=seed, **TINY)
        found.append(
            (dataset.content_hash, load_policy(tmp_path / f"{name}.agent.pt").weights_sha256)
        )
    assert found[0] == found[1]
    assert not set(found[0]) & set(found[2])


@pytest.mark.parametrize(("recipe", "stops"), [("fast", 5), ("paper", 1)])
def test_lost_lives_reach_the_fast_learner_and_never_the_log(tmp_path, monkeypatch, recipe, stops):
    ended, add = [], Replay.add

    def spying(self, actions, rewards, frames, game_over, time_limit, return_stops):
        ended.append((game_over | return_stops).item())
        add(self, actions, rewards, frames, game_over, time_limit, return_stops)

    monkeypatch.setattr(Replay, "add", spying)
    dataset = collect_file(
        tmp_path / "a.h5", game="breakout", steps=400, emulators=1, recipe=recipe
    )
    assert dataset.terminal[0]
    assert sum(ended[: dataset.lengths[0] + 2]) == stops  # Breakout gives five lives


def test_collection_and_evaluation_never_share_a_seed():
    collected = np.concatenate([collection_seeds(7, 64, restart) for restart in range(500)])
    assert len(set(collected)) == len(collected)
    assert 0 <= collected.min() <= collected.max() < 2**30 <= evaluation_seeds(7, 10_000).min()
    assert evaluation_seeds(7, 3).tolist() == evaluation_seeds(7, 30)[:3].tolist()


@pytest.mark.parametrize("head", HEADS)
def test_every_head_learns_online_with_every_switch(tmp_path, head, monkeypatch):
    seen, read = [], Learner.read_metrics
    monkeypatch.setattr(
        Learner, "read_metrics", lambda self: seen.append((self.updates, read(self)))
    )
    switches = {"double": True, "prioritized.enabled": True, "target.tau": 0.01, "algo": "cql"}
    assert len(collect_file(tmp_path / "a.h5", head=head, **TINY, **switches)) == 200
    [(updates, metrics)] = seen
    assert updates == (200 - 2 - 40) // 8
    assert metrics["loss"] > metrics["penalty"] > 0


def test_a_saved_agent_is_logged_with_noise_under_its_own_protocol(trained, tmp_path):
    options = {"policy": str(trained.folder), "steps": 300, "emulators": 1}
    for epsilon, agreement in ((0, 1), (0.4, 0.7)):
        dataset = collect_file(tmp_path / f"{epsilon}.h5", epsilon=epsilon, **options)
        batch = next(dataset.batches(600))
        agrees = trained.policy(batch.observations.numpy()) == batch.actions.numpy()
        assert agrees.mean() == pytest.approx(agreement, abs=0.08 * bool(epsilon))
        assert dataset.header.protocol == trained.policy.protocol
    with pytest.raises(UserError, match="plays breakout, not pong"):
        collect_file(tmp_path / "other.h5", game="pong", **options)


def test_going_on_from_an_offline_run_mixes_in_its_dataset(
    trained, breakout, tmp_path, monkeypatch
):
    from_log, batch = [], Sampler.batch

    def spying(self, rows):
        from_log.extend((rows >= self.first_rows[1]).tolist())
        return batch(self, rows)

    monkeypatch.setattr(Sampler, "batch", spying)
    options = {
        "steps": 200,
        "emulators": 2,
        "warmup_steps": 20,
        "optimizer.lr": 1e-9,
        "dataset_share": 0.25,
    }
    collect_file(
        tmp_path / "on.h5", start_from=str(trained.folder), dataset=str(breakout.path), **options
    )
    assert np.mean(from_log) == pytest.approx(0.25, abs=0.05)
    stacks = next(breakout.batches()).observations.numpy()
    after = load_policy(tmp_path / "on.agent.pt")
    np.testing.assert_allclose(after.decide(stacks)[1], trained.policy.decide(stacks)[1], atol=1e-3)
    assert after.weights_sha256 != trained.policy.weights_sha256


def test_nothing_is_overwritten_unasked_and_there_is_one_writer(tmp_path):
    out, options = tmp_path / "a.h5", {"game": "pong", "policy": "random", "steps": 3}
    out.write_text("mine")
    with pytest.raises(UserError, match="already exists"):
        collect_file(out, **options)
    with sole_writer(out), pytest.raises(UserError, match="another process"):
        collect_file(out, overwrite=True, **options)
    assert out.read_text() == "mine"
    assert len(collect_file(out, overwrite=True, emulators=4, **options)) == 3
    assert [path.name for path in tmp_path.iterdir()] == ["a.h5"]


def test_resuming_keeps_the_agent_and_its_replay(tmp_path, monkeypatch):
    out, options = tmp_path / "a.h5", TINY | {"checkpoint_seconds": 0, "steps": 100}
    interrupted(lambda: collect_file(out, **options), at_update=4)
    with pytest.raises(UserError, match="not finished"):
        load_dataset(out)
    with pytest.raises(UserError, match="part of an unfinished"):
        load_dataset(next(tmp_path.glob("a.h5.partial/*.part")))
    with pytest.raises(UserError, match="other settings"):
        collect_file(out, **options | {"seed": 1})

    first, advance = [], Learner.advance

    def spying(self, *arguments):
        first.append((self.updates, len(self._rows.draw(2000).unique())))
        return advance(self, *arguments)

    monkeypatch.setattr(Learner, "advance", spying)
    dataset = collect_file(out, **options | {"checkpoint_seconds": 60})
    assert first[0][0] == 4
    assert first[0][1] > 50
    assert len(dataset) == 100
    assert verify(dataset)


def test_signals_and_a_full_disk_lose_little(tmp_path):
    out, state = tmp_path / "a.h5", tmp_path / "a.h5.partial" / "state.pt"
    words = [
        "game=breakout",
        "steps=3000",
        "emulators=2",
        "warmup_steps=100",
        "batch_size=8",
        "threads=1",
    ]
    words += [f"out={out}", "checkpoint_seconds=0.2"]
    for number in (signal.SIGKILL, signal.SIGINT, signal.SIGTERM):
        before = state.exists() and state.stat().st_mtime_ns
        process = start("collect", *words)
        wait_for(lambda before=before: state.exists() and state.stat().st_mtime_ns != before)
        process.send_signal(number)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode != 0
        assert not out.exists()

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))

    failure = run("collect", *words, ok=False, preexec_fn=small_disk).stderr
    assert "Traceback" not in failure
    assert "File too large" in failure
    run("collect", *words[:-1])
    dataset = load_dataset(out)
    assert (len(dataset), dataset.header.provenance["restarts"]) == (3000, 3)
    assert verify(dataset)
