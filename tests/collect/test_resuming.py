import resource

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from support import collect_file, quick_fit, run, start, wait_for

from offline_dqn import UserError, load_dataset, load_policy
from offline_dqn.agents.policy import Policy
from offline_dqn.envs.protocol import Protocol
from offline_dqn.files import save_tensors, sole_writer
from offline_dqn.storage import staging
from offline_dqn.storage.staging import Journal
from offline_dqn.storage.verification import verify
from offline_dqn.training import playing, starting_point

CART = {"env": "CartPole-v1", "steps": 1200, "emulators": 3, "warmup_steps": 100}
CART |= {"steps_per_update": 32, "batch_size": 8, "replay_capacity": 500}
RANDOM = {"env": "CartPole-v1", "policy": "random", "steps": 1200, "emulators": 3}


def stopped(out, stretches=2, **options):
    """Stop a collection as Ctrl-C would, with a checkpoint after that many stretches."""
    add, seen = Journal.add, []

    def stopping(self, stretch):
        if len(seen) == stretches:
            raise KeyboardInterrupt
        seen.append(add(self, stretch))

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Journal, "add", stopping)
        collect_file(out, **options | {"checkpoint_seconds": 0})
    assert not out.exists()
    return staging.staging_folder(out)


def outcome(dataset):
    return dataset.content_hash, dataset.header.provenance.get("weights_sha256")


@pytest.mark.parametrize(
    "options",
    [
        CART | {"algo": "rainbow", "max_value": 100},
        CART | {"algo": "calql", "env": None, "game": "breakout", "steps": 700, "emulators": 2},
    ],
    ids=["cartpole", "breakout"],
)
def test_a_resumed_collection_is_the_unbroken_one(tmp_path, monkeypatch, options):
    monkeypatch.setattr(playing, "MOVES_PER_SEED", 60)
    options = options | {"protocol.max_episode_steps": 110}
    unbroken = collect_file(tmp_path / "a.h5", **options)
    assert len(set(unbroken.emulator_seeds)) > 2 * options["emulators"]
    assert verify(unbroken)
    stopped(tmp_path / "b.h5", **options)
    resumed = collect_file(tmp_path / "b.h5", **options)
    assert outcome(resumed) == outcome(unbroken)
    assert resumed.header.provenance["restarts"] == 1


def test_an_environment_that_does_not_repeat_itself_goes_on_from_new_seeds(tmp_path, capsys):
    class Unseeded(CartPoleEnv):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=next(seeds))

    seeds = iter(range(10**6))
    gymnasium.register("Unseeded-v0", Unseeded, max_episode_steps=100)
    options = CART | {"env": "Unseeded-v0"}
    stopped(tmp_path / "a.h5", **options)
    dataset = collect_file(tmp_path / "a.h5", **options)
    assert "did not repeat its play" in capsys.readouterr().out
    assert (len(dataset), len(set(dataset.emulator_seeds))) == (1200, 6)
    for episode in dataset.episodes():  # the cart moves by its speed, so no two plays were joined
        position, speed = episode.observations[:, :2].T
        np.testing.assert_allclose(np.diff(position), 0.02 * speed[:-1], atol=1e-6)


def test_an_unfinished_collection_is_never_discarded(tmp_path, monkeypatch):
    out = tmp_path / "a.h5"
    options = {"game": "pong", "steps": 600, "emulators": 1, "warmup_steps": 590}
    stopped(out, **options)
    with pytest.raises(UserError, match="not finished"):
        load_dataset(out)
    with pytest.raises(UserError, match=r"other settings \(seed=0\).*delete that folder"):
        collect_file(out, **options, seed=1, overwrite=True)
    newer = starting_point.emulator_identity(Protocol(game="pong")) | {"ale_version": "9.9"}
    monkeypatch.setattr(starting_point, "emulator_identity", lambda environment: newer)
    dataset = collect_file(out, **options, overwrite=True, threads=2, recipe="fast")
    assert dataset.header.provenance["restarts"] == 1

    folder = tmp_path / "old.h5.partial"
    folder.mkdir()
    save_tensors(folder / "state.pt", {"parts": ["1.part"], "steps": 5})
    with pytest.raises(UserError, match="older version"):
        collect_file(tmp_path / "old.h5", **RANDOM, overwrite=True)


@pytest.mark.parametrize("name", ["state.pt", "chunks"])
@pytest.mark.parametrize("damage", ["flip", "cut"])
def test_damage_is_named_with_the_way_on(tmp_path, name, damage):
    options = {"game": "pong", "policy": "random", "steps": 1000, "emulators": 1}
    options |= {"protocol.max_episode_steps": 50}
    path = stopped(tmp_path / "a.h5", **options) / name
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content if damage == "flip" else content[: len(content) // 2])
    with pytest.raises(UserError, match=f"{name} is damaged.*delete {path.parent} to start"):
        collect_file(tmp_path / "a.h5", **options, overwrite=True)
    assert path.exists()


def test_finished_work_is_skipped_and_nothing_is_overwritten_unasked(tmp_path, capsys):
    out = tmp_path / "a.h5"
    out.write_text("mine")
    with pytest.raises(UserError, match="already exists"):
        collect_file(out, **CART)
    with sole_writer(out), pytest.raises(UserError, match="another process"):
        collect_file(out, overwrite=True, **CART)
    assert out.read_text() == "mine"
    collect_file(out, overwrite=True, **CART)
    written = out.stat().st_mtime_ns
    staging.staging_folder(out).mkdir()  # as a stop before the first checkpoint leaves it
    collect_file(out, **CART, checkpoint_seconds=5)
    staging.staging_folder(out).rmdir()
    assert "skipping" in "".join(capsys.readouterr())
    with pytest.raises(UserError, match="already exists"):
        collect_file(out, **CART, gamma=0.9)
    assert out.stat().st_mtime_ns == written
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.agent.pt", "a.h5"]


def test_only_an_agent_that_played_a_dataset_stays_beside_it(tmp_path):
    out, agent = tmp_path / "a.h5", tmp_path / "a.agent.pt"
    weights = outcome(collect_file(out, **CART))[1]
    collect_file(out, policy=str(agent), steps=50, overwrite=True)
    assert load_policy(out).weights_sha256 == weights
    out.unlink()
    with pytest.raises(UserError, match=r"a\.agent\.pt already exists"):
        collect_file(out, **RANDOM)
    collect_file(out, **RANDOM, overwrite=True)
    assert not agent.exists()


def test_a_stop_between_the_dataset_and_its_agent_is_made_good(tmp_path, monkeypatch):
    def full_disk(self, path):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Policy, "save", full_disk)
        collect_file(tmp_path / "a.h5", **CART)
    dataset = collect_file(tmp_path / "a.h5", **CART)
    assert load_policy(tmp_path / "a.agent.pt").weights_sha256 == outcome(dataset)[1]


def test_a_kill_and_a_full_disk_lose_little(tmp_path):
    out, state = tmp_path / "a.h5", tmp_path / "a.h5.partial" / "state.pt"
    options = RANDOM | {"steps": 16_000, "emulators": 16}
    words = [f"{key}={value}" for key, value in (options | {"out": out}).items()]
    process = start("collect", *words, "checkpoint_seconds=0")
    wait_for(state.exists)
    process.kill()
    process.communicate()
    assert not out.exists()

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    failure = run("collect", *words, ok=False, preexec_fn=small_disk).stderr
    assert "Traceback" not in failure
    assert "File too large" in failure
    assert not out.exists()
    dataset = collect_file(out, **options)
    assert dataset.header.provenance["restarts"] >= 1
    assert outcome(dataset) == outcome(collect_file(tmp_path / "unbroken.h5", **options))


def test_a_decision_transformer_plays_on_across_a_stop(tmp_path):
    cartpole = collect_file(tmp_path / "log.h5", **RANDOM)
    run = quick_fit(cartpole, tmp_path, "dt", width=16, layers=1, context=3)
    options = {"policy": str(run.folder), "epsilon": 0, "steps": 300, "emulators": 2}
    stopped(tmp_path / "a.h5", 1, **options)
    for episode in collect_file(tmp_path / "a.h5", **options).episodes():
        actor, rewards, actions = run.policy.actor(1), [0, *episode.rewards], [-1, *episode.actions]
        for step, frame in enumerate(episode.observations):
            assert actor(frame[None], [rewards[step]], [actions[step]])[0] == actions[step + 1]
