"""rliable's figures for the scores on standard input."""

import json
import sys

import numpy as np
from rliable import library, metrics

if __name__ == "__main__":
    ours, other, thresholds = map(np.array, json.load(sys.stdin))
    jobs = {
        "IQM": (metrics.aggregate_iqm, ours),
        "median": (metrics.aggregate_median, ours),
        "mean": (metrics.aggregate_mean, ours),
        "optimality gap": (metrics.aggregate_optimality_gap, ours),
        "improvement": (metrics.probability_of_improvement, (ours, other)),
    }
    np.random.seed(0)
    figures = {"profile": library.score_distributions(ours, thresholds).tolist()}
    for name, (statistic, scores) in jobs.items():
        values, intervals = library.get_interval_estimates({name: scores}, statistic, reps=2000)
        figures[name] = [float(values[name]), *intervals[name].ravel().tolist()]
    print(json.dumps(figures))
