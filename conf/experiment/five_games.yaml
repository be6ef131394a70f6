# @package _global_
# One network on five games, beside one for each game; docs/results.md has the command that collects
# the last two datasets. Each game gets 3,000 updates' worth of samples either way.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0
      algo: bc,cql
      dataset: >-
        [pong-expert-v0,breakout-expert-v0,qbert-final-v0,data/seaquest.h5,data/asterix.h5],
        pong-expert-v0,breakout-expert-v0,qbert-final-v0,data/seaquest.h5,data/asterix.h5

updates: ${offline_dqn.for_each:${dataset},3000}
n_step: 3
eval: {episodes: 10, points: 1}
