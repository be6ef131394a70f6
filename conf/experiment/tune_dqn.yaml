# @package _global_
# One algorithm's share of cpu_benchmark's tuning: four settings, on a seed that is not reported.
defaults:
  - cpu_benchmark
  - _self_

hydra:
  sweeper:
    params:
      seed: 100
      dataset: pong-replay-v0,breakout-replay-v0
      algo: dqn
      n_step: 3,10
      optimizer.lr: 3e-4,1e-3

eval: {episodes: 10}
