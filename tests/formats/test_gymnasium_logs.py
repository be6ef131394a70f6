"""Logs of environments other than Atari's screens hold what evaluation would see."""

import gymnasium
import h5py
import minari
import numpy as np
import pytest
from formats.logs import STEPS, arrays_of, notes_of, run_convert, save
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from support import assert_same_episodes, episode

from offline_dqn import UserError, load_dataset, make_env
from offline_dqn.envs.registered import gym_environment

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Maze(gymnasium.Env):
    """Observations like MiniGrid's, and actions that count from -1."""

    action_space = spaces.Discrete(3, start=-1)
    observation_space = spaces.Dict(
        image=spaces.Box(0, 255, (7, 5, 3), np.uint8), mission=spaces.Text(9)
    )

    def reset(self, seed=None, options=None):
        self.place = 9
        return self.step(0)[0], {}

    def step(self, action):
        self.place += action
        image = np.arange(105, dtype=np.uint8).reshape(7, 5, 3) + np.uint8(self.place)
        return {"image": image, "mission": "leave"}, 0.5, bool(self.place == 12), False, {}


gymnasium.register("tests/Maze-v0", f"{__name__}:Maze", max_episode_steps=8)
RAM = {"obs_type": "ram", "frameskip": 2, "max_episode_steps": 12}


def play(env, first_action=0, episodes=4):
    """Episodes from fixed seeds and actions, with observations as `env` gives them."""
    found = []
    for seed in range(episodes):
        seen, steps, ended = [env.reset(seed=seed)[0]], [], False
        actions = np.random.default_rng(seed).integers(env.action_space.n, size=999)
        while not ended:
            observation, reward, over, cut, _ = env.step(int(actions[len(steps)]) + first_action)
            seen.append(observation)
            steps.append(reward)
            ended = over or cut
        found.append(episode(seen[:-1], actions[: len(steps)], steps, seen[-1], over))
    return found


def cartpole(**options):
    return play(gymnasium.make("CartPole-v1", **options))


def batched(observations):
    if isinstance(observations[0], dict):
        return {key: batched([each[key] for each in observations]) for key in observations[0]}
    if isinstance(observations[0], tuple):
        return tuple(map(batched, zip(*observations, strict=True)))
    return list(observations) if isinstance(observations[0], str) else np.array(observations)


def record(name, env, **storage):
    buffers, first_action = [], int(env.action_space.start)
    for each in play(env, first_action):
        last = np.arange(len(each)) == len(each) - 1
        seen = batched([*each.observations, each.final_observation])
        steps = each.actions.astype(int) + first_action, each.rewards
        flags = last & each.terminal, last & (not each.terminal)
        buffers.append(EpisodeBuffer(None, None, None, seen, *steps, *flags))
    return minari.create_dataset_from_buffers(name, buffers, env, **storage)


@pytest.mark.parametrize(
    ("name", "options", "storage"),
    [
        ("CartPole-v1", {"max_episode_steps": 15}, "hdf5"),
        ("FrozenLake-v1", {"is_slippery": False}, "parquet"),
        ("Blackjack-v1", {}, "hdf5"),
        ("Blackjack-v1", {}, "arrow"),
        ("tests/Maze-v0", {}, "hdf5"),
        ("tests/Maze-v0", {}, "arrow"),
        ("ALE/Pong-v5", RAM, "hdf5"),
    ],
)
def test_minari_logs_there_and_back(tmp_path, name, options, storage):
    env = gymnasium.make(name, **options)
    imported = load_dataset(record(f"{name}-{storage}-v0", env, data_format=storage))
    assert imported.header.num_actions == env.action_space.n
    seen_in_evaluation = play(make_env(imported.header.protocol))
    assert_same_episodes(imported.episodes(), seen_in_evaluation, [*STEPS, "final_observation"])
    assert ("entries: mission" in notes_of(imported)) == ("Maze" in name)

    run_convert(source=imported.path, to="minari", out=tmp_path / "again-v0")
    theirs = minari.MinariDataset(tmp_path / "again-v0" / "data")
    np.testing.assert_array_equal(theirs[0].observations[:-1], seen_in_evaluation[0].observations)
    back = load_dataset(theirs)
    assert (back.content_hash, back.header) == (imported.content_hash, imported.header)


@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake-v1", "Blackjack-v1"])
def test_flat_logs(name):
    imported = load_dataset(arrays_of(play(gymnasium.make(name))), env=name)
    assert imported.header.protocol == gym_environment(name)[0]
    assert_same_episodes(imported.episodes(), play(make_env(imported.header.protocol)), STEPS)
    assert imported.behaviour_score == pytest.approx(imported.returns.mean())


def test_images_in_a_group_or_with_channels_first(tmp_path):
    expected = play(make_env(gym_environment("tests/Maze-v0")[0]))
    arrays = arrays_of(expected)
    grouped = {"observations": None, "observations/image": arrays["observations"]}
    with h5py.File(tmp_path / "d3rlpy.h5", "w") as file:
        file["num_episodes"] = len(expected)
        for index, each in enumerate(expected):
            file[f"observations_{index}"] = np.moveaxis(each.observations, 3, 1)
            file[f"actions_{index}"], file[f"rewards_{index}"] = each.actions, each.rewards
            file[f"terminated_{index}"] = each.terminal
    for path in (save(tmp_path / "flat.h5", arrays | grouped), tmp_path / "d3rlpy.h5"):
        assert_same_episodes(load_dataset(path, env="tests/Maze-v0").episodes(), expected, STEPS)


def test_a_flat_log_of_ram():
    arrays = arrays_of(play(gymnasium.make("ALE/Pong-v5", **RAM), episodes=1))
    environment = load_dataset(arrays, env="ALE/Pong-v5").header.protocol
    assert (environment.options, environment.frames.dtype) == ({"obs_type": "ram"}, "uint8")
    with pytest.raises(UserError, match="for a game's RAM, write env="):
        load_dataset(arrays, game="pong")


def test_reset_steps_of_a_vector_environment_are_dropped():
    envs, rows = gymnasium.make_vec("CartPole-v1", 1, "sync"), []
    [observation], _ = envs.reset(seed=0)
    for _ in range(100):
        [after], [reward], [over], *_ = envs.step([1])
        rows.append((observation, 1, reward, over))
        observation = after
    imported = load_dataset(
        dict(zip(["obs", "act", "rew", "done"], zip(*rows, strict=True), strict=True))
    )
    assert imported.rewards.all()
    assert max(abs(each.observations[0]).max() for each in imported.episodes()) <= 0.05


def test_with_no_environment_a_log_opens_and_can_be_given_one_later(tmp_path):
    unknown = load_dataset(arrays_of(cartpole()))
    assert (unknown.header.num_actions, unknown.header.protocol.env) == (2, None)
    assert "env=ID" in unknown.header.cannot_score
    named = load_dataset(unknown.path, env="CartPole-v1")
    assert named.content_hash == load_dataset(arrays_of(cartpole()), env="CartPole-v1").content_hash
    assert named.header.cannot_score is None
    run_convert(source=unknown.path, to="minari", out=tmp_path / "unknown-v0")
    assert load_dataset(tmp_path / "unknown-v0").content_hash == unknown.content_hash


def test_an_environment_that_is_wrapped_or_not_installed_is_not_scored():
    def wrapped():
        return gymnasium.wrappers.TimeAwareObservation(
            gymnasium.make("MountainCar-v0", goal_velocity=1)
        )

    logged = record("tests/wrapped-v0", wrapped())
    unscored = load_dataset(logged, env="MountainCar-v0")
    assert "through TimeAwareObservation" in unscored.header.cannot_score
    gymnasium.register("tests/TimedCar-v0", wrapped)
    for source in (logged, unscored.path):
        assert load_dataset(source, env="tests/TimedCar-v0").header.cannot_score is None

    gymnasium.register("tests/Gone-v0", f"{__name__}:Maze", max_episode_steps=8)
    logged = record("tests/gone-v0", gymnasium.make("tests/Gone-v0"))
    spec = gymnasium.registry.pop("tests/Gone-v0")
    imported = load_dataset(logged)
    assert "tests/Gone-v0" in imported.header.cannot_score
    gymnasium.registry[spec.id] = spec
    assert load_dataset(imported.path).header.cannot_score is None
    assert_same_episodes(imported.episodes(), play(make_env(imported.header.protocol)), STEPS)


@pytest.mark.parametrize(
    ("change", "hints", "cause"),
    [
        ({}, {"env": "Acrobot-v1"}, r"shape \(4,\), but Acrobot-v1 shows float32 .*\(6,\)"),
        ({}, {"env": "FrozenLake-v1"}, "but FrozenLake-v1 shows"),
        ({}, {"env": "Pendulum-v1"}, "continuous actions"),
        ({}, {"env": "CartPol-v1"}, "CartPol-v1 is not registered"),
        ({}, {"env": "os:CartPole-v1"}, "names code"),
        ({}, {"env": "CartPole-v1", "protocol": "sticky"}, "takes only max_episode_steps"),
        ({}, {"env": "CartPole-v1", "game": "pong"}, "leave one of them out"),
        ({"actions": lambda a: a + 1}, {"env": "CartPole-v1"}, "not one of CartPole-v1's 2"),
        ({"actions": lambda a: a - 0.3}, {}, "continuous actions"),
        ({"observations": lambda o: o * np.nan}, {}, "not finite"),
        ({"observations": lambda o: o[:, 0] * 99}, {"env": "FrozenLake-v1"}, "not in Discrete"),
    ],
)
def test_logs_that_do_not_fit(change, hints, cause):
    arrays = arrays_of(cartpole())
    with pytest.raises(UserError, match=cause):
        load_dataset(arrays | {name: how(arrays[name]) for name, how in change.items()}, **hints)


def test_minari_logs_that_do_not_fit():
    with pytest.raises(UserError, match="says that it is CartPole-v1, not MountainCar-v0"):
        load_dataset(record("tests/pole-v0", gymnasium.make("CartPole-v1")), env="MountainCar-v0")
    step = EpisodeBuffer(None, None, None, np.zeros((2, 3)), np.zeros((1, 1)), [0], [True], [False])
    pendulum = minari.create_dataset_from_buffers("tests/pendulum-v0", [step], "Pendulum-v1")
    with pytest.raises(UserError, match="continuous actions"):
        load_dataset(pendulum)


def test_episodes_that_outlast_the_time_limit_were_joined():
    arrays = arrays_of(play(gymnasium.make("MountainCar-v0"), episodes=2))
    del arrays["timeouts"]
    with pytest.raises(UserError, match=r"time limit of 200.*max_episode_steps:LIMIT"):
        load_dataset(arrays, env="MountainCar-v0")
    longer = load_dataset(arrays, env="MountainCar-v0", protocol={"max_episode_steps": 400})
    assert longer.header.protocol.max_episode_steps == 400
