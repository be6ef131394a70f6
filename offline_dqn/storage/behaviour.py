"""The mean score of a log's player, though collection stopped in the middle of some episodes."""

import numpy as np

from offline_dqn.storage.episode import EndReason

_MOST_UNKNOWN = 0.05
_NEAR_THE_LIMIT = 0.98  # a limit in frames gives fewer steps after a no-op start


def cut_short(end_reasons: np.ndarray, terminal: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Which episodes would have gone on, had logging not stopped.

    An import's timeout may be a time limit of its own, unless other episodes outlast it, or it is
    the log's last and no other is as long. With no game over at all, timeouts are the only endings.
    """
    unexplained = (end_reasons == EndReason.UNKNOWN) & ~terminal & terminal.any()
    at_limit = unexplained & (lengths >= _NEAR_THE_LIMIT * lengths.max())
    at_limit[-1] &= at_limit[:-1].any()
    return np.asarray((end_reasons == EndReason.COLLECTION_STOPPED) | (unexplained & ~at_limit))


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
