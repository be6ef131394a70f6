# @package _global_
# The quickstart's DQN, with twenty times the updates.
defaults:
  - quickstart
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0
      algo: dqn

updates: 100000
