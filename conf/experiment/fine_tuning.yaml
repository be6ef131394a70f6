# @package _global_
# CQL and Cal-QL go on in the emulator, beside DQN from scratch with no data; see docs/results.md.
defaults:
  - _self_
  - override /experiment/per_algo: fine_tuning/${algo}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2
      dataset: qbert-final-v0
      algo: dqn,cql,calql

updates: "${offline_dqn.lookup:${algo.name},{dqn: 0},3000}"
n_step: 3
optimizer: {lr: 5.0e-4, final_lr_fraction: 1.0}
online: {steps: 40000, steps_per_update: 8}
eval: {episodes: 10, points: 2, interim_episodes: 5}
