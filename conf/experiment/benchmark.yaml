# @package _global_
# Offline DQN, BC and CQL on 500k transitions of each of five games; see docs/results.md.
# per_algo/benchmark/ holds the values that each algorithm's tuning chose.
defaults:
  - _self_
  - override /experiment/per_algo: benchmark/${algo}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2,3,4
      dataset: >-
        pong-replay-500k-v0,breakout-replay-500k-v0,qbert-replay-500k-v0,
        seaquest-replay-500k-v0,asterix-replay-500k-v0
      algo: dqn,bc,cql

updates: 50000
network: small
centre_small: true
gamma: 0.99
batch_size: 32
shift_pixels: 0
optimizer: {name: adam, final_lr_fraction: 0.0, eps: 1.5e-4}
target: {tau: null}
eval: {episodes: 30, epsilon: 0.001, points: 5, interim_episodes: 3, holdout: 0.0}
log: {every_updates: 2500}
