"""Every way of playing gives the same game, on every processor."""

import cv2
import gymnasium
import numpy as np
import pytest

from offline_dqn import UserError, make_env
from offline_dqn.envs import pixels
from offline_dqn.envs.emulator import Emulators, SingleEpisodes, screens
from offline_dqn.envs.protocol import Protocol, protocol_of
from offline_dqn.envs.registered import gym_environment

SEEDS = np.array([1, 2])
BREAKOUT = Protocol(game="breakout", max_episode_steps=30)
on_x86 = pytest.mark.skipif(not pixels.OPENCV_IS_EXACT, reason="OpenCV on x86 is the reference")


def played(emulators, steps, first=None):
    """The observations of each lane, all of which are given the same actions."""
    seen = [emulators.reset(SEEDS) if first is None else first]
    for action in np.random.default_rng(0).integers(emulators.num_actions, size=steps):
        emulators.send(np.full(len(SEEDS), action))
        seen.append(emulators.receive().stacks)
    return np.stack(seen, axis=1)


@on_x86
@pytest.mark.parametrize("height", [210, 214, 220, 230, 250])
def test_our_own_grey_and_resize_are_those_of_opencv_on_x86(height, monkeypatch):
    colour = np.random.default_rng(0).integers(256, size=(20, height, 160, 3), dtype=np.uint8)
    grey = [cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in colour]
    expected = [cv2.resize(each, (84, 84), interpolation=cv2.INTER_AREA) for each in grey]
    monkeypatch.setattr(pixels, "OPENCV_IS_EXACT", False)
    np.testing.assert_array_equal(pixels.frames_from_rgb(colour), expected)


@on_x86
@pytest.mark.parametrize("game", ["qbert", "carnival"])
def test_the_path_for_other_processors_gives_the_native_stacks(game, monkeypatch):
    protocol = Protocol(game=game, max_episode_steps=30)
    native = played(Emulators(protocol, 2), 70)
    monkeypatch.setattr(pixels, "OPENCV_IS_EXACT", False)
    np.testing.assert_array_equal(played(Emulators(protocol, 2), 70), native)


@pytest.mark.parametrize("changes", [{}, {"max_pool": False}, {"grey": "from_rgb"}])
def test_the_default_mode_by_name_is_the_default_game(changes):
    usual = {"game": "carnival", "repeat_action_probability": 0} | changes
    expected = played(Emulators(Protocol(**usual), 2), 25)
    np.testing.assert_array_equal(played(Emulators(Protocol(**usual, mode=0), 2), 25), expected)


@pytest.mark.parametrize("variant", [{"mode": 12}, {"difficulty": 1}])
def test_modes_and_difficulties_reach_every_way_of_playing(variant):
    usual = Protocol(game="breakout", repeat_action_probability=0)
    protocol = usual.model_copy(update=variant)
    actions = np.random.default_rng(0).integers(4, size=20)
    reference = gymnasium.make(
        "ALE/Breakout-v5", frameskip=1, repeat_action_probability=0, **variant
    )
    reference = gymnasium.wrappers.AtariPreprocessing(reference, noop_max=0)

    def frames(env):
        return np.array([env.reset(seed=0)[0]] + [env.step(action)[0] for action in actions], int)

    expected = frames(reference)
    assert np.abs(frames(make_env(usual, stacked=False)) - expected).max() > 1
    np.testing.assert_array_equal(frames(make_env(protocol, stacked=False)), expected)
    np.testing.assert_allclose(played(SingleEpisodes(protocol, 2), 20)[0, :, -1], expected, atol=1)
    ours, theirs = (list(screens(each, 0, actions)) for each in (protocol, usual))
    assert not np.array_equal(ours, theirs)


def test_a_mode_that_the_game_lacks_is_refused():
    with pytest.raises(UserError, match=r"pong has no mode 7; its choices are \[0, 1\]"):
        Emulators(Protocol(game="pong", mode=7), 1)


def test_noop_starts_apply_without_max_pooling():
    env = make_env(Protocol(game="pong", max_pool=False, noop_max=30))
    assert len({env.reset()[1] and env.unwrapped.ale.getEpisodeFrameNumber() for _ in range(8)}) > 1


@pytest.mark.parametrize("steps", [12, 30], ids=["under way", "ended"])
@pytest.mark.parametrize("kind", ["native", "mode", "gymnasium"])
def test_a_reseeded_lane_starts_afresh_and_leaves_the_others_alone(kind, steps):
    environment = {
        "native": BREAKOUT,
        "mode": BREAKOUT.model_copy(update={"mode": 4}),
        "gymnasium": gym_environment("Acrobot-v1", max_episode_steps=30)[0],
    }[kind]
    emulators = Emulators(environment, 2)
    fresh = played(emulators, steps)
    undisturbed = played(emulators, steps, fresh[:, -1])
    played(emulators, steps)
    later = played(emulators, steps, emulators.reseed(np.array([False, True]), SEEDS))
    np.testing.assert_array_equal(later, [undisturbed[0], fresh[1]])


@pytest.mark.parametrize("name", ["PongNoFrameskip-v4", "PongNoFrameskip-v0", "ALE/Pong-v5"])
def test_an_id_stands_for_the_sticky_actions_that_it_is_registered_with(name):
    key = "repeat_action_probability"
    assert protocol_of(name) == {key: gymnasium.spec(name).kwargs[key]}


def test_other_ids_and_plain_names():
    assert protocol_of("pong") == {}
    assert protocol_of("SpaceInvadersDeterministic-v4")["frame_skip"] == 3
    with pytest.raises(UserError, match=r"at random.*game=PongNoFrameskip-v4"):
        protocol_of("Pong-v4")


def test_legal_actions_are_the_emulators():
    meanings = make_env(Protocol(game="pong", full_action_space=True)).unwrapped
    ours = [meanings.get_action_meanings()[i] for i in Protocol(game="pong").legal_actions]
    assert ours == make_env(Protocol(game="pong")).unwrapped.get_action_meanings()
