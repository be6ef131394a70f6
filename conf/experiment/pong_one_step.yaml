# @package _global_
# cpu_benchmark with 1-step returns, which do not pull a learner towards the logging policy.
defaults:
  - cpu_benchmark
  - _self_

hydra:
  sweeper:
    params:
      seed: 0,1,2
      dataset: pong-replay-v0
      algo: dqn,cql

n_step: 1
