# @package _global_
# The Atari grid of Kumar et al. (2020): 150 runs of 12.5M updates. Do not report a shorter run under
# this name. First collect the data:
#   python -m offline_dqn.collect -m recipe=paper game=pong,breakout,qbert,seaquest,asterix 'out=data/paper/${game}.h5'
defaults:
  - _self_
  - override /experiment/per_algo: cql_paper/${algo}
  - override /recipe: paper

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2,3,4
      game: pong,breakout,qbert,seaquest,asterix
      subset.fraction: 0.01,0.1  # 500k and 5M transitions of a 50M-step run
      algo: qrdqn,rem,cql

dataset: data/paper/${game}.h5
subset: {fraction: 0.01, pick: spread, seed: 0}
updates: 12500000
eval: {episodes: 30, epsilon: 0.001, points: 50, interim_episodes: 5, holdout: 0.0}
log: {every_updates: 10000}
