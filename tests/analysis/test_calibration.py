"""Error rates of verdicts and intervals, on simulated scores whose truth is known."""

import numpy as np
import pytest
from scipy import stats

from offline_dqn.analysis import differences
from offline_dqn.analysis.statistics import iqm, mean

TRIALS = 300
SHAPES = {
    "normal": stats.norm(),
    "skewed": stats.lognorm(0.5),
    "very skewed": stats.lognorm(1),
    "learns or fails": stats.bernoulli(0.3),
}


def intervals(shape, seeds, datasets=1, gap=0.0, spread=1.0):
    """Scores have mean 0 and deviation 1, before `gap`, `spread` and each dataset's own level."""
    rng, law = np.random.default_rng(0), SHAPES[shape]
    ours, theirs = (
        (law.rvs(size=(TRIALS, datasets, n), random_state=rng) - law.mean()) / law.std()
        for n in seeds
    )
    levels, centre = 2.0 * np.arange(datasets)[:, None], mean if datasets == 1 else iqm
    pairs = zip(spread * ours + gap + levels, theirs + levels, strict=True)
    return [differences.difference(centre, list(a), list(b)) for a, b in pairs]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("seeds", "datasets"),
    [((5, 5), 1), ((5, 20), 1), ((12, 12), 1), ((3, 3), 2), ((5, 5), 3), ((3, 10), 3)],
)
def test_equal_methods_get_a_verdict_at_most_one_time_in_twenty(shape, seeds, datasets):
    verdicts = [differences.verdict(each) for each in intervals(shape, seeds, datasets)]
    assert verdicts.count("unclear") >= 0.95 * TRIALS


@pytest.mark.parametrize(
    ("shape", "seeds", "datasets", "spread"),
    [
        ("normal", (5, 5), 1, 5),
        ("normal", (5, 20), 1, 5),
        ("normal", (20, 5), 1, 5),
        ("normal", (3, 10), 3, 3),
        ("skewed", (5, 5), 1, 3),
        ("very skewed", (5, 20), 1, 1),
        ("very skewed", (5, 5), 3, 1),
    ],
)
def test_the_interval_holds_a_true_gap_under_unequal_counts_and_spreads(
    shape, seeds, datasets, spread
):
    found = intervals(shape, seeds, datasets, gap=1.5, spread=spread)
    assert np.mean([low <= 1.5 <= high for _, low, high in found]) >= 0.95


def test_the_interval_holds_a_true_gap_when_each_method_has_more_seeds_on_another_dataset():
    rng = np.random.default_rng(0)

    def runs(seeds, gap):
        return [rng.normal(2 * level + gap, 1, count) for level, count in enumerate(seeds)]

    found = [
        differences.difference(iqm, runs((3, 4, 9), 1.5), runs((9, 4, 3), 0)) for _ in range(100)
    ]
    assert np.mean([value for value, _, _ in found]) == pytest.approx(1.5, abs=0.15)
    assert np.mean([low <= 1.5 <= high for _, low, high in found]) >= 0.95


@pytest.mark.parametrize("shape", ["normal", "skewed", "very skewed"])
@pytest.mark.parametrize("datasets", [1, 3])
def test_a_gap_of_two_and_a_half_deviations_is_found_from_five_seeds(shape, datasets):
    verdicts = [differences.verdict(each) for each in intervals(shape, (5, 5), datasets, gap=2.5)]
    assert verdicts.count("better") >= 0.7 * TRIALS


def test_the_interval_spans_scipys_welch_and_permutation_tests():
    ours, theirs = np.array([1.0, 2.2, 2.4, 3.1, 3.3]), np.array([0, 0.1, 0.3, 0.2, 0.5, 9, 0.4])
    welch = stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval(0.98)
    assert differences.welch(mean, [ours], [theirs])[1:] == pytest.approx(tuple(welch))

    # A few tight runs beside many skewed ones: Welch's interval is the narrower.
    theirs = np.random.default_rng(0).lognormal(0, 1, 40)
    _, low, _ = differences.difference(mean, [ours / 10], [theirs])
    assert low < differences.welch(mean, [ours / 10], [theirs]).low
    test = stats.permutation_test(
        (ours / 10 - low, theirs), lambda a, b: a.mean() - b.mean(), alternative="greater", rng=0
    )
    assert test.pvalue == pytest.approx(0.025, abs=0.012)


def test_constant_scores():
    lost = [np.full(5, -21.0)]
    assert differences.difference(mean, lost, lost) == (0, 0, 0)
    assert differences.verdict(differences.difference(mean, [np.zeros(5)], lost)) == "better"


def test_the_probability_of_improvement_has_an_honest_interval():
    scores = np.random.default_rng(0).normal(size=(TRIALS, 2, 6)) * [[10], [1]]
    found = [differences.improvement([ours], [theirs]) for ours, theirs in scores]
    assert np.mean([low <= 0.5 <= high for _, low, high in found]) >= 0.95
    assert differences.improvement([np.ones(10)], [np.zeros(10)]).low == pytest.approx(0.025**0.1)
