"""Whether one method beats another, with errors of at most 5% from a handful of seeds.

The bootstrap is too narrow for that. A permutation test is exact for equal methods, however skewed
their scores, and Welch's interval allows for unequal spreads; the interval here spans both.
"""

from collections.abc import Callable
from functools import cache
from math import nan

import numpy as np
from scipy import optimize, special

from offline_dqn.analysis.statistics import (
    Estimate,
    Strata,
    enough,
    iqm,
    middle_half,
    probability_of_improvement,
)

Centre = Callable[[Strata], np.ndarray]
"""`statistics.mean` or `statistics.iqm`."""
PERMUTATIONS = 999
_TAIL = 0.025
_WELCH_TAIL = 0.01
"""Welch's interval assumes normal scores. The margin below `_TAIL` pays for skewed ones."""


def difference(centre: Centre, ours: Strata, theirs: Strata) -> Estimate:
    """`centre(ours) - centre(theirs)`, with an interval where the runs are enough for a verdict."""
    if not (enough(ours) and enough(theirs)):
        return Estimate(float(centre(ours) - centre(theirs)), nan, nan)
    value, low, high = welch(centre, ours, theirs)
    low = _lowest_plausible(centre, ours, theirs, low)
    return Estimate(value, low, -_lowest_plausible(centre, theirs, ours, -high))


def verdict(gap: Estimate) -> str:
    if np.isnan(gap.low):
        return "too few runs"
    return "better" if gap.low > 0 else "worse" if gap.high < 0 else "unclear"


def welch(centre: Centre, ours: Strata, theirs: Strata) -> Estimate:
    """Welch's interval over all strata; for the IQM, from winsorised scores as in Yuen (1974)."""
    value = float(centre(ours) - centre(theirs))
    sizes = np.array([len(runs) for runs in (*ours, *theirs)])
    if sizes.min() < 2:
        return Estimate(value, nan, nan)
    variances = np.array([*_variances(centre, ours), *_variances(centre, theirs)])
    if not variances.any():
        return Estimate(value, value, value)
    freedom = 1 / np.sum((variances / variances.sum()) ** 2 / (sizes - 1))
    margin = float(special.stdtrit(freedom, 1 - _WELCH_TAIL) * np.sqrt(variances.sum()))
    return Estimate(value, value - margin, value + margin)


def improvement(ours: Strata, theirs: Strata) -> Estimate:
    """The probability of improvement, with a Clopper-Pearson interval.

    On one dataset it varies no more than a share of min(n, m) coin flips (van Dantzig 1951).
    """
    chance = float(probability_of_improvement(ours, theirs))
    if not (enough(ours) and enough(theirs)):
        return Estimate(chance, nan, nan)
    flips = len(ours) ** 2 / sum(1 / min(len(a), len(b)) for a, b in zip(ours, theirs, strict=True))
    wins, losses = chance * flips, (1 - chance) * flips
    low = special.betaincinv(wins, losses + 1, _TAIL) if wins else 0
    high = special.betaincinv(wins + 1, losses, 1 - _TAIL) if losses else 1
    return Estimate(chance, float(low), float(high))


def _variances(centre: Centre, strata: Strata) -> list[float]:
    """What each dataset adds to the variance of the centre."""
    if centre is not iqm:
        return [runs.var(ddof=1) / len(runs) / len(strata) ** 2 for runs in strata]
    ranked, weights = middle_half(strata)
    low, high = ranked[weights > 1e-9][[0, -1]]
    share = len(ranked) / len(strata) / weights.sum()
    return [runs.clip(low, high).var(ddof=1) / len(runs) * share**2 for runs in strata]


def _lowest_plausible(centre: Centre, ours: Strata, theirs: Strata, bound: float) -> float:
    """`bound`, or the lowest gap that a permutation test within datasets allows, if lower."""
    sizes = tuple((len(a), len(b)) for a, b in zip(ours, theirs, strict=True))
    reach = float(np.ptp(np.concatenate([*ours, *theirs])))
    rank = round(_TAIL * (PERMUTATIONS + 1))

    def excess(gap: float) -> float:
        """Positive where the test rejects `gap` as too low."""
        lowered = [runs - gap for runs in ours]
        mixed = [
            np.split(np.concatenate([a, b])[orders], [len(a)], axis=1)
            for a, b, orders in zip(lowered, theirs, _orders(sizes), strict=True)
        ]
        by_chance = centre([a for a, _ in mixed]) - centre([b for _, b in mixed])
        observed = centre(lowered) - centre(theirs)
        return float(observed - np.partition(by_chance, -rank)[-rank]) - 1e-9 * reach  # ties

    if not reach or excess(bound) > 0:
        return bound
    floor = min(bound, 0) - 2 * reach
    if excess(floor) <= 0:
        return floor
    # A gap of exactly 0 decides the verdict, so the search must not land a hair to one side of it.
    ends = (floor, bound) if bound <= 0 else (0, bound) if excess(0) > 0 else (floor, 0)
    return float(optimize.brentq(excess, *ends, xtol=1e-5 * reach))


@cache
def _orders(sizes: tuple[tuple[int, int], ...]) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.permuted(np.tile(np.arange(n + m), (PERMUTATIONS, 1)), axis=1) for n, m in sizes]
