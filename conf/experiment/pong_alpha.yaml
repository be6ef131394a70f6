# @package _global_
# The weight of CQL's penalty. All else is as in cpu_benchmark.
defaults:
  - cpu_benchmark
  - _self_

hydra:
  sweeper:
    params:
      seed: 0,1,2
      dataset: pong-replay-v0
      algo: cql
      algo.alpha: 0.1,0.3,1,3
