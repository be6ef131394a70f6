from pathlib import Path

import cv2
import h5py
import numpy as np
import pytest
from ale_py import ALEInterface, roms
from support import collect_file

from offline_dqn import UserError, load_policy
from offline_dqn.cli.config import compose
from offline_dqn.envs.emulator import collection_seeds, evaluation_seeds
from offline_dqn.training.collect_settings import CollectSettings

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


def test_collection_and_evaluation_never_share_a_seed():
    collected = np.concatenate([collection_seeds(7, 64, restart) for restart in range(500)])
    assert len(set(collected)) == len(collected)
    assert 0 <= collected.min() <= collected.max() < 2**30 <= evaluation_seeds(7, 10_000).min()
    assert evaluation_seeds(7, 3).tolist() == evaluation_seeds(7, 30)[:3].tolist()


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


@pytest.mark.parametrize("key", ["policy", "start_from"])
def test_a_saved_policy_names_the_default_out(key):
    settings = CollectSettings.check(compose("collect", {key: "pong-expert"}))
    assert settings.out == Path("data/pong.h5").absolute()


@pytest.mark.parametrize(
    ("keys", "sticky"),
    [
        ({"game": "PongNoFrameskip-v4"}, 0),
        ({"game": "ALE/Pong-v5"}, 0.25),
        ({"game": "pong", "protocol": "deterministic"}, 0),
        ({"game": "PongNoFrameskip-v4", "protocol.repeat_action_probability": 0.1}, 0.1),
    ],
)
def test_an_id_is_played_under_the_protocol_that_it_stands_for(tmp_path, keys, sticky):
    dataset = collect_file(tmp_path / "a.h5", policy="random", steps=1, emulators=1, **keys)
    assert dataset.header.protocol.repeat_action_probability == sticky


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"policy": "random", "n_step": 3}, "n_step has no effect with policy=random"),
        ({"policy": "random", "optimizer.lr": 0.1}, "optimizer.lr has no effect"),
        ({"policy": "random", "epsilon": 0.5}, "epsilon has no effect"),
        ({"policy": "random", "algo": "cql"}, "algo has no effect"),
        ({"epsilon": 0.5}, "epsilon has no effect while exploration"),
        ({"dataset_share": 0.2}, "dataset_share has no effect without a dataset"),
        ({"quantiles": 5}, "quantiles has no effect"),
        ({"prioritized.exponent": 0.5}, "prioritized.exponent has no effect"),
        ({"protocol.frame_skip": 2}, "frame_skip is for Atari"),
        ({"game": "pong"}, "only one"),
        ({"env": "Pendulum-v1"}, "(?i)continuous"),
        ({"algo": "dt"}, "cannot learn online"),
    ],
)
def test_a_key_is_applied_or_refused(tmp_path, keys, message):
    with pytest.raises(UserError, match=message):
        collect_file(tmp_path / "a.h5", **{"env": "CartPole-v1", "steps": 5} | keys)
    assert not list(tmp_path.iterdir())


def test_the_paper_recipe_is_the_collector_of_dqn_replay(tmp_path):
    dataset = collect_file(tmp_path / "a.h5", game="pong", recipe="paper", steps=2, emulators=1)
    published = {"optimizer.name": "rmsprop", "optimizer.lr": 2.5e-4, "optimizer.eps": 1e-5}
    published |= {"loss": "huber", "n_step": 1, "steps_per_update": 4, "batch_size": 32}
    published |= {"optimizer.final_lr_fraction": 1, "returns_stop_at_lost_life": False}
    assert published.items() <= dataset.header.provenance["settings"].items()
    weights = load_policy(dataset.path).network.parameters()
    assert (512, 7744) in [weight.shape for weight in weights]
