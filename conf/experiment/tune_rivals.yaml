# @package _global_
# The second round of the benchmark's tuning, at full length: the setting that each algorithm lost with.
defaults:
  - benchmark
  - _self_

hydra:
  sweeper:
    params:
      seed: 100
      dataset: breakout-replay-500k-v0,qbert-replay-500k-v0
      algo: dqn,bc,cql

n_step: "${offline_dqn.lookup:${algo.name},{dqn: 10},3}"
optimizer:
  lr: "${offline_dqn.lookup:${algo.name},{bc: 2.0e-3},1.0e-3}"
