# @package _global_
# Whether twice the updates rank the benchmark's learners alike, on the tuning's seed and games.
defaults:
  - benchmark
  - _self_

hydra:
  sweeper:
    params:
      seed: 100
      dataset: breakout-replay-500k-v0,qbert-replay-500k-v0
      algo: dqn,bc,cql
      updates: 50000,100000
