# @package _global_
# 10k, 100k and 1M transitions, spread over the run. All else is as in cpu_benchmark.
defaults:
  - cpu_benchmark
  - _self_

hydra:
  sweeper:
    params:
      seed: 0,1,2
      dataset: pong-replay-v0
      algo: bc,cql
      subset.fraction: 0.01,0.1,1
