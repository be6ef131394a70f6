# @package _global_
# One network on five games, beside one for each game. Each game gets 3,000 updates' worth of samples
# either way. First collect the last two datasets:
#   python -m offline_dqn.collect -m game=seaquest,asterix steps=200000 steps_per_update=16 threads=1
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
