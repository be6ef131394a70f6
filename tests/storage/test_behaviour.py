"""The behaviour score of a collection that was stopped."""

import numpy as np
import pytest
from support import collect_file

from offline_dqn import load_dataset
from offline_dqn.storage.behaviour import mean_score


def stopped_collection(rng, steps, emulators=16):
    """Episodes that score their length, 100 on average, with each emulator's last one cut."""
    ends = np.minimum(rng.gamma(4, 25, (emulators, 40)).cumsum(1), steps)
    lengths = np.diff(ends, prepend=0)
    played = lengths > 0
    return lengths[played], lengths[played], (ends < steps)[played]


def test_a_cut_episode_counts_as_those_that_outlasted_it():
    returns, lengths = np.array([1, 0, 10, 30]), np.array([1, 2, 3, 4])
    whole = np.array([True, False, True, True])
    assert mean_score(returns, lengths, whole) == pytest.approx((1 + 20 + 10 + 30) / 4)
    assert mean_score(returns, lengths, whole | True) == pytest.approx(returns.mean())


def test_it_has_none_of_the_bias_of_leaving_cut_episodes_out():
    rng = np.random.default_rng(0)
    collections = [stopped_collection(rng, steps=300) for _ in range(400)]
    assert np.mean([returns[whole].mean() for returns, _, whole in collections]) < 92
    scores = [score for each in collections if (score := mean_score(*each)) is not None]
    assert len(scores) > 250
    assert np.mean(scores) == pytest.approx(100, abs=3)


def test_there_is_none_when_only_the_early_deaths_are_whole(tmp_path):
    options = {"env": "CartPole-v1", "policy": "random", "steps": 16 * 15, "emulators": 16}
    dataset = collect_file(tmp_path / "a.h5", **options)
    assert dataset.whole.any()
    assert dataset.behaviour_score is None


@pytest.mark.parametrize(
    ("lengths", "over", "score"),
    [
        ([10, 90], [1, 0], None),  # the log ends in a long game
        ([10, 20, 50, 50], [1, 0, 1, 1], 40),  # the second stopped early, and counts as 50
        ([10, 50, 50, 50], [1, 0, 0, 0], 110 / 3),  # a time limit; the last is left out
        ([10, 20, 30, 5], [0, 0, 0, 0], 20),
    ],
)
def test_an_imports_unfinished_episodes_are_no_scores(lengths, over, score):
    terminals = np.zeros(sum(lengths), bool)
    terminals[np.cumsum(lengths) - 1] = over
    ones = np.ones(len(terminals))
    log = {"obs": ones, "actions": ones, "rewards": ones, "terminals": terminals}
    imported = load_dataset(log | {"episode_lengths": lengths})
    assert imported.behaviour_score == pytest.approx(score)
