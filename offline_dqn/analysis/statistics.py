"""The aggregates and intervals of Agarwal et al. (2021).

Scores come as strata: one array of runs for each dataset, with the runs on the last axis.
"""

from collections.abc import Callable, Sequence
from math import nan
from typing import NamedTuple

import numpy as np
from scipy import special

MIN_RUNS = 5
MIN_RUNS_A_DATASET = 3
"""Runs are resampled within a dataset, so one with a run or two would look certain."""
RESAMPLES = 2000
Strata = Sequence[np.ndarray]


class Estimate(NamedTuple):
    """`low` and `high` bound a 95% interval, or are NaN where the runs are too few for one."""

    value: float
    low: float
    high: float


def iqm(strata: Strata) -> np.ndarray:
    """The mean of the middle half of all runs, where each dataset weighs the same."""
    ranked, weights = middle_half(strata)
    return (ranked * weights).sum(-1) / weights.sum(-1)


def middle_half(strata: Strata) -> tuple[np.ndarray, np.ndarray]:
    """All runs in order, and the weight that each has left once the outer quarters are cut.

    With as many runs on every dataset, a run weighs 1, and whole runs are cut as in rliable.
    """
    scores, sizes = np.concatenate(strata, -1), np.array([runs.shape[-1] for runs in strata])
    weights, cut = (sizes.mean() / sizes).repeat(sizes), sizes.sum() // 4
    if np.ptp(sizes):
        weights = weights[np.argsort(scores)]
    return np.sort(scores), np.diff(weights.cumsum(-1).clip(cut, sizes.sum() - cut), prepend=cut)


def median(strata: Strata) -> np.ndarray:
    return np.median([runs.mean(-1) for runs in strata], axis=0)


def mean(strata: Strata) -> np.ndarray:
    return np.mean([runs.mean(-1) for runs in strata], axis=0)


def optimality_gap(strata: Strata) -> np.ndarray:
    """How far runs fall short of the human score, on average."""
    return 1 - mean([np.minimum(runs, 1) for runs in strata])


AGGREGATES = {"IQM": iqm, "median": median, "mean": mean, "optimality gap": optimality_gap}


def probability_of_improvement(method: Strata, baseline: Strata) -> np.ndarray:
    """The chance that a run of `method` beats one of `baseline`, over datasets. Ties count half."""
    chances = []
    for ours, theirs in zip(method, baseline, strict=True):
        signs = np.sign(ours[..., :, None] - theirs[..., None, :])
        chances.append((1 + signs.mean((-2, -1))) / 2)
    return np.mean(chances, axis=0)


def profile(strata: Strata, thresholds: np.ndarray) -> np.ndarray:
    """The share of runs that score above each threshold."""
    return np.mean([(runs[:, None] > thresholds).mean(0) for runs in strata], axis=0)


def expected_best(scores: np.ndarray) -> np.ndarray:
    """Entry k - 1 is the expected best of k settings, drawn from these without replacement."""
    ranked, count = np.sort(scores), len(scores)
    tried = np.arange(1, count + 1)[:, None]
    return special.comb(np.arange(count), tried - 1) / special.comb(count, tried) @ ranked


def enough(strata: Strata) -> bool:
    sizes = [len(runs) for runs in strata]
    return sum(sizes) >= MIN_RUNS and min(sizes) >= MIN_RUNS_A_DATASET


def bootstrap(statistic: Callable[..., np.ndarray], *methods: Strata) -> Estimate:
    """`statistic(*methods)`, with rliable's stratified percentile bootstrap interval.

    From few seeds it is narrower than its nominal 95%, so no verdict rests on it.
    """
    value = float(statistic(*methods))
    if not all(map(enough, methods)):
        return Estimate(value, nan, nan)
    rng = np.random.default_rng(0)
    resampled = (
        [rng.choice(runs, (RESAMPLES, len(runs))) for runs in strata] for strata in methods
    )
    low, high = np.percentile(statistic(*resampled), [2.5, 97.5])
    return Estimate(value, float(low), float(high))
