# @package _global_
# One algorithm's share of the benchmark's tuning: four settings, on a seed that is not reported.
defaults:
  - benchmark
  - _self_

hydra:
  sweeper:
    params:
      seed: 100
      dataset: breakout-replay-500k-v0,qbert-replay-500k-v0
      algo: bc
      optimizer.lr: 2.5e-4,5e-4,1e-3,2e-3

updates: 15000
eval: {episodes: 20, points: 1}
