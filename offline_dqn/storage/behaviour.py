"""The mean score of a log's player, though collection stopped in the middle of some episodes."""

import numpy as np

_MOST_UNKNOWN = 0.05


def mean_score(returns: np.ndarray, lengths: np.ndarray, whole: np.ndarray) -> float | None:
    """The Kaplan-Meier (1958) mean: a cut episode passes its weight to those that outlasted it.

    Leaving cut episodes out would favour short ones. None where too many outlasted every whole one.
    """
    order = np.lexsort((~whole, lengths))
    ending = whole[order] / np.arange(len(order), 0, -1)  # its share of those still going
    going = np.cumprod(np.r_[1, 1 - ending])
    if going[-1] > _MOST_UNKNOWN:
        return None
    return float(np.average(returns[order], weights=going[:-1] * ending))
