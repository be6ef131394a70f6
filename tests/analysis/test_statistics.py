import itertools

import numpy as np
import pytest
from scipy import stats

from offline_dqn.analysis import statistics
from offline_dqn.envs.games import normalized_score

STRATA = [np.array([0.0, 0.2, 0.4, 3.0]), np.array([0.1, 0.3]), np.array([1.0, 2.0])]


def test_aggregates_by_hand():
    # A run of the last two datasets counts twice: 0 .1 .1 | .2 .3 .3 .4 1 1 | 2 2 3.
    assert statistics.iqm(STRATA) == pytest.approx((0.2 + 0.3 + 0.3 + 0.4 + 1 + 1) / 6)
    assert statistics.median(STRATA) == pytest.approx(0.9)
    assert statistics.mean(STRATA) == pytest.approx((0.9 + 0.2 + 1.5) / 3)
    assert statistics.optimality_gap(STRATA) == pytest.approx((0.6 + 0.8 + 0) / 3)
    assert statistics.profile(STRATA, np.array([0.2, 2.0])) == pytest.approx([2 / 3, 1 / 12])


@pytest.mark.parametrize("seeds", [1, 2, 3, 5])
def test_the_iqm_of_as_many_runs_on_each_dataset_is_scipys(seeds):
    scores = np.random.default_rng(0).normal(size=(5, seeds))
    assert statistics.iqm(list(scores)) == pytest.approx(stats.trim_mean(scores.ravel(), 0.25))


@pytest.mark.parametrize("name", statistics.AGGREGATES)
def test_more_seeds_on_one_dataset_do_not_make_it_weigh_more(name):
    aggregate = statistics.AGGREGATES[name]
    strata = list(np.random.default_rng(0).normal(size=(3, 4)))
    for which in range(3):
        more = [np.tile(runs, 5 if index == which else 1) for index, runs in enumerate(strata)]
        assert aggregate(more) == pytest.approx(aggregate(strata))


def test_probability_of_improvement_by_hand():
    ours, theirs = [np.array([1, 3]), np.array([5])], [np.array([1, 2]), np.array([6, 7, 4])]
    assert statistics.probability_of_improvement(ours, theirs) == pytest.approx(
        (2.5 / 4 + 1 / 3) / 2
    )


def test_expected_best_equals_trying_every_choice():
    scores = np.array([3.0, -1.0, 7.0, 7.0, 2.0])
    expected = [np.mean([max(c) for c in itertools.combinations(scores, k)]) for k in range(1, 6)]
    assert statistics.expected_best(scores) == pytest.approx(expected)


def test_the_bootstrap_resamples_within_datasets_only():
    assert statistics.bootstrap(statistics.mean, [np.zeros(3), np.ones(3)]) == (0.5, 0.5, 0.5)
    runs = np.random.default_rng(0).normal(size=400)
    _, low, high = statistics.bootstrap(statistics.mean, [runs])
    assert high - low == pytest.approx(2 * 1.96 * runs.std() / 20, rel=0.1)


@pytest.mark.parametrize("sizes", [[4], [1] * 6, [2, 5]])
def test_too_few_runs_get_no_interval(sizes):
    assert np.isnan(statistics.bootstrap(statistics.iqm, [np.arange(n) for n in sizes]).low)


def test_human_normalised_scores():
    assert [normalized_score("pong", score) for score in (-20.7, 14.6)] == pytest.approx([0, 1])
    assert np.isnan(normalized_score("tetris", 3))
