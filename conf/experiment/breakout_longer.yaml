# @package _global_
# Four times cpu_benchmark's updates. All else is as there.
defaults:
  - cpu_benchmark
  - _self_

hydra:
  sweeper:
    params:
      seed: 0,1,2
      dataset: breakout-replay-v0
      algo: bc,cql

updates: 20000
