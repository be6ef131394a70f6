# @package _global_
# Ten times cpu_benchmark's updates. per_algo/pong_longer/ holds what the tuning for that chose.
defaults:
  - cpu_benchmark
  - _self_
  - override /experiment/per_algo: pong_longer/${algo}

hydra:
  sweeper:
    params:
      seed: 0,1,2
      dataset: pong-replay-v0,pong-expert-v0
      algo: bc,cql

updates: 50000
