"""Choosing and mixing episodes, and what then identifies them."""

import shutil

import h5py
import numpy as np
import pytest
from support import episode, quick_fit, write_episodes

from offline_dqn import UserError, load_dataset, load_results
from offline_dqn.data.selection import Selection
from offline_dqn.envs.environment import GymEnvironment, Observations
from offline_dqn.envs.protocol import Protocol
from offline_dqn.files import json_sha256
from offline_dqn.storage.episode import Header
from offline_dqn.storage.writer import write_dataset

VECTORS = GymEnvironment(env=None, frames=Observations(frame_shape=(3,), dtype="float32"))


@pytest.fixture(scope="module")
def hundred(tmp_path_factory):
    """A hundred episodes of two steps, with returns that rise and then fall."""
    frames = np.zeros((3, 84, 84), np.uint8)
    episodes = [
        episode(frames[:2], [0, 1], [0, -abs(n - 60.2)], frames[2], True) for n in range(100)
    ]
    return write_episodes(tmp_path_factory.mktemp("data") / "hundred.h5", episodes)


def one_episode(path, environment, frames=None, **header):
    frames = environment.observations.blank_frame()[None] if frames is None else frames
    with write_dataset(path, Header(protocol=environment, num_actions=6, **header)) as file:
        file.add(episode(frames, [0] * len(frames), [1] * len(frames), frames[0], True))
    return load_dataset(path)


def indices(selection):
    return selection.parts()[0][1].tolist()


def test_subsets(hundred):
    assert indices(hundred.subset(0.03, "first")) == [0, 1, 2]
    assert indices(hundred.subset(0.03, "last")) == [97, 98, 99]
    assert indices(hundred.subset(0.03, "best")) == [59, 60, 61]
    for seed in range(10):
        tenth = indices(hundred.subset(0.1, seed=seed))
        assert len(tenth) == 10
        assert np.diff([0, *tenth, 99]).max() <= 21
    assert indices(hundred.subset(0.1, seed=0)) != indices(hundred.subset(0.1, seed=1))


def test_filters_and_splits_compose(hundred):
    good = hundred.filter(lambda each: each.score > -2 and len(each) == 2)
    assert indices(good) == indices(hundred.filter(hundred.returns > -2)) == [59, 60, 61, 62]
    assert indices(good.filter(good.returns < -1)) == [59, 62]
    assert good.behaviour_score == pytest.approx(-1)
    training, validation = good.split(0.25, seed=1)
    assert (len(training), len(validation)) == (6, 2)
    assert sorted(indices(training) + indices(validation)) == indices(good)
    assert Selection([validation, training, validation]).content_hash == good.content_hash
    drawn = next(validation.batches(64, n_step=2, gamma=1)).sequence(2).returns_to_go[:, 0]
    assert drawn.unique().tolist() == pytest.approx(validation.returns)


@pytest.mark.parametrize(
    ("choose", "message"),
    [
        (lambda data: data.subset(0.001), "subset is empty"),
        (lambda data: data.subset(10), "fraction"),
        (lambda data: data.subset(0.5, "bets"), "did you mean 'best'"),
        (lambda data: data.filter(lambda each: each.score > 0), "keeps none"),
        (lambda data: data.filter([1, 5]), "100 booleans"),
        (lambda data: data.split(1), "between 0 and 1"),
        (lambda data: data.split(0.999), "leaves none"),
        (lambda data: Selection([data], [[100]]), "episodes 0 to 99"),
    ],
)
def test_impossible_choices_are_refused(hundred, choose, message):
    with pytest.raises(UserError, match=message):
        choose(hundred)


def test_the_hash_covers_what_is_learned_from_and_nothing_else(hundred, tmp_path):
    renamed = load_dataset(shutil.copy(hundred.path, tmp_path / "renamed.h5"))
    assert renamed.subset(1, "best", seed=5).content_hash == hundred.content_hash
    first = hundred.subset(0.03, "first", seed=1)
    assert first.content_hash == renamed.filter(lambda each: each.index < 3).content_hash
    assert first.content_hash not in (hundred.content_hash, hundred.subset(0.03).content_hash)
    assert first.source_hash == hundred.content_hash

    raw = one_episode(tmp_path / "raw.h5", Protocol(game="pong"))
    clipped = one_episode(tmp_path / "clipped.h5", Protocol(game="pong"), rewards_clipped=True)
    assert Selection([raw]).content_hash != Selection([clipped]).content_hash
    mixtures = [Selection([hundred, raw]), Selection([raw, renamed])]
    released = json_sha256(sorted([hundred.content_hash, raw.content_hash]))
    assert [each.content_hash for each in mixtures] == [released] * 2
    assert mixtures[0].returns.tolist() == mixtures[1].returns.tolist()


def test_an_edited_file_is_never_taken_for_the_original(hundred, tmp_path):
    Selection([hundred]).memory()
    with h5py.File(shutil.copy(hundred.path, tmp_path / "edited.h5"), "r+") as file:
        file["observations"][0] = 1
    with pytest.raises(UserError, match="edited"):
        load_dataset(tmp_path / "edited.h5").transitions()


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (Protocol(game="qbert", repeat_action_probability=0), r"probability \(0.25 and 0"),
        (Protocol(game="qbert", frame_skip=3), r"frame_skip \(4 and 3\)"),
        (Protocol(game="pong", max_episode_steps=9), "max_episode_steps"),
        (VECTORS, "only Atari games"),
    ],
)
def test_protocols_that_cannot_be_mixed(hundred, tmp_path, other, message):
    with pytest.raises(UserError, match=f"cannot be mixed: .*{message}"):
        Selection([one_episode(tmp_path / "other.h5", other), hundred])


def test_observation_statistics(tmp_path):
    frames = np.random.default_rng(0).normal([1e4, 0, 0.1], [1, 3, 0], (50, 3)).astype(np.float32)
    halves = [one_episode(tmp_path / f"{n}.h5", VECTORS, frames[n::2]) for n in (0, 1)]
    mean, deviation = Selection(halves).observation_statistics()
    np.testing.assert_allclose(mean, frames.mean(0, np.float64), 1e-6)
    np.testing.assert_allclose(deviation[:2], frames.std(0, np.float64)[:2], 1e-5)
    assert deviation[2] == 0


def test_a_run_learns_from_and_records_only_its_subset(hundred, tmp_path):
    for seed in (0, 1):
        quick_fit(hundred, tmp_path, seed=seed, updates=1, subset={"fraction": 0.1, "seed": 3})
    runs = load_results(tmp_path).runs
    assert set(runs.dataset) == {"hundred (spread 10% seed 3)"}
    assert (set(runs.transitions), runs.behaviour_score.nunique()) == ({20}, 1)


def test_fit_tells_selections_apart_by_their_episodes(hundred, tmp_path):
    chosen = [hundred.subset(0.03, "first"), hundred.filter(lambda each: each.index < 3)]
    chosen += [hundred.subset(0.03, "best"), hundred]
    runs = [quick_fit(each, tmp_path, updates=1) for each in chosen]
    assert runs[0].folder == runs[1].folder
    assert len({run.folder for run in runs}) == 3
    assert runs[0].result["weights_sha256"] != runs[2].result["weights_sha256"]
    assert load_results(tmp_path).runs.dataset.nunique() == 3
