"""Environments other than Atari's frames."""

import sys

import gymnasium
import imageio_ffmpeg
import numpy as np
import pytest
from gymnasium import spaces

from offline_dqn import UserError, make_env
from offline_dqn.envs.emulator import Emulators
from offline_dqn.envs.protocol import Protocol, environment_from
from offline_dqn.envs.registered import gym_environment
from offline_dqn.envs.video import write_video
from offline_dqn.storage.episode import Header

PICTURE = spaces.Box(0, 255, (7, 5, 3), np.uint8)


class Echo(gymnasium.Env):
    """Shows samples of any space, and pays the action that it was given."""

    def __init__(self, shows=PICTURE, takes=None):
        self.observation_space, self.action_space = shows, takes or spaces.Discrete(3, start=-1)

    def reset(self, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 2.5 * action, False, False, {}


@pytest.fixture
def registered(monkeypatch):
    def register(**options):
        spec = gymnasium.envs.registration.EnvSpec("Echo-v0", lambda: Echo(**options))
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)
        return spec.id

    return register


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "actions", "limit"),
    [
        ("CartPole-v1", (4,), "float32", 2, 500),
        ("FrozenLake-v1", (16,), "float32", 4, 100),
        ("Blackjack-v1", (45,), "float32", 2, 108_000),
        ("ALE/Pong-ram-v5", (128,), "uint8", 6, 108_000),
    ],
)
def test_an_id_is_described_as_it_plays(name, shape, dtype, actions, limit):
    environment, num_actions = gym_environment(name)
    assert (num_actions, environment.max_episode_steps) == (actions, limit)
    assert (environment.observations.shape, environment.observations.dtype) == (shape, dtype)
    assert not (environment.observations.is_image or environment.clips_rewards)
    assert environment_from(environment.identity()) == environment
    [first] = Emulators(environment, 1).reset(np.array([3]))
    np.testing.assert_array_equal(first, make_env(environment).reset(seed=3)[0], strict=True)


def test_steps_are_gymnasiums_own_and_an_ending_starts_the_next_episode():
    emulators = Emulators(gym_environment("CartPole-v1", max_episode_steps=9)[0], 1)
    plain, endings = gymnasium.make("CartPole-v1", max_episode_steps=9), set()
    np.testing.assert_array_equal(emulators.reset(np.array([0]))[0], plain.reset(seed=0)[0])
    ended = False
    for action in [1] * 20 + [0, 1] * 10:
        emulators.send(np.array([action]))
        step = emulators.receive()
        seen, reward, over, cut, _ = (plain.reset()[0], 0, 0, 0, 0) if ended else plain.step(action)
        np.testing.assert_array_equal(step.stacks[0], seen)
        assert (step.rewards, step.game_over, step.time_limit) == (reward, over, cut and not over)
        ended = over or cut
        endings.add((step.game_over[0], step.time_limit[0]))
    assert len(endings) == 3


def test_a_dictionary_gives_its_image_and_actions_count_from_zero(registered):
    shows = spaces.Dict(image=PICTURE, direction=spaces.Discrete(4), mission=spaces.Text(9))
    environment, _ = gym_environment(registered(shows=shows))
    assert (environment.observation_key, environment.observations.is_image) == ("image", True)
    env = make_env(environment)
    assert env.reset()[0].shape == (7, 5, 3)
    assert [env.step(action)[1] for action in range(3)] == [-2.5, 0, 2.5]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"takes": spaces.Box(-1, 1)}, "continuous actions"),
        ({"takes": spaces.MultiDiscrete([2, 2])}, "MultiDiscrete actions"),
        ({"takes": spaces.Discrete(257)}, "the limit is 256"),
        ({"shows": spaces.Dict(mission=spaces.Text(9))}, "not numbers of a fixed shape"),
    ],
)
def test_spaces_that_cannot_be_logged_are_refused(registered, options, cause):
    with pytest.raises(UserError, match=cause):
        gym_environment(registered(**options))


@pytest.mark.parametrize(
    "changes",
    [{"env": "this:CartPole-v1"}, {"env": "GymV26Environment-v0", "options": {"env_id": "this:A"}}],
)
def test_a_file_never_makes_us_import_a_module(changes):
    cartpole = gym_environment("CartPole-v1")[0]
    with pytest.raises(UserError, match="names code to import"):
        make_env(cartpole.model_copy(update=changes))
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"env": "CartPol-v1"}, "nearest id is CartPole-v1"),
        ({"env": "Acrobot-v1"}, r"shape \(6,\), but the log has .* \(4,\)"),
        ({"env": None}, "names no environment"),
        ({"options": {"gravity": 3}}, "cannot be made.*gravity"),
        ({"observation_key": "image"}, "no entry 'image'"),
    ],
)
def test_an_environment_that_is_not_the_logs_is_refused(changes, cause):
    with pytest.raises(UserError, match=cause):
        make_env(gym_environment("CartPole-v1")[0].model_copy(update=changes))


def test_a_log_of_an_environment_that_is_not_here_cannot_be_scored():
    here = gym_environment("CartPole-v1")[0]
    assert Header(protocol=here, num_actions=2).cannot_score is None
    elsewhere = Header(protocol=here.model_copy(update={"env": "Mine-v0"}), num_actions=2)
    assert "Mine-v0 is not registered" in elsewhere.cannot_score


def test_options_apply_and_defaults_make_no_other_environment():
    spelled_out = gym_environment("FrozenLake-v1", {"map_name": "4x4", "render_mode": "human"})
    assert spelled_out == gym_environment("FrozenLake-v1")
    assert make_env(gym_environment("FrozenLake-v1", {"map_name": "8x8"})[0]).reset()[0].size == 64


def test_a_video_has_the_games_own_height(tmp_path):
    write_video(tmp_path / "a.mp4", Protocol(game="carnival"), 0, np.zeros(5, int))
    about, *frames = imageio_ffmpeg.read_frames(str(tmp_path / "a.mp4"))
    assert (about["size"], len(frames)) == ((160, 214), 6)


def test_a_video_that_does_not_fit_is_not_kept(tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(UserError, match="cannot write"):
            write_video(tmp_path / "a.gif", Protocol(game="pong"), 0, np.zeros(20, int))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())
