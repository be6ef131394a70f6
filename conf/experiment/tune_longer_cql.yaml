# @package _global_
# One algorithm's share of pong_longer's tuning: two settings, on a seed that is not reported.
defaults:
  - cpu_benchmark
  - _self_

hydra:
  sweeper:
    params:
      seed: 100
      dataset: pong-expert-v0
      algo: cql
      algo.alpha: 0.1,1

updates: 25000
