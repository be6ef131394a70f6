# @package _global_
# The benchmark's learners, with the same settings, on the whole replays.
defaults:
  - benchmark
  - _self_

hydra:
  sweeper:
    params:
      seed: 0,1,2
      dataset: pong-replay-v0,breakout-replay-v0,qbert-replay-v0,seaquest-replay-v0,asterix-replay-v0
      algo: dqn,bc,cql
