# @package _global_
# The benchmark's learners, with the same settings, on the final agents' play.
defaults:
  - benchmark
  - _self_

hydra:
  sweeper:
    params:
      seed: 0,1,2
      dataset: pong-expert-v0,breakout-expert-v0,qbert-final-v0,seaquest-final-v0,asterix-final-v0
      algo: dqn,bc,cql
