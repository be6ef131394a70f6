# @package _global_
# Offline DQN, BC and CQL on the catalogue's replay and final-agent data; see docs/results.md.
# per_algo/cpu_benchmark/ holds the values that each algorithm's tuning chose.
defaults:
  - _self_
  - override /experiment/per_algo: cpu_benchmark/${algo}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2,3,4
      dataset: pong-replay-v0,pong-expert-v0,breakout-replay-v0,breakout-expert-v0,qbert-replay-v0,qbert-final-v0
      algo: dqn,bc,cql

device: cpu
updates: 5000
network: small
centre_small: true
gamma: 0.99
n_step: "${offline_dqn.lookup:${algo.name},{bc: 1},10}"  # 10 for all that bootstrap
batch_size: 32
shift_pixels: 0
optimizer: {name: adam, final_lr_fraction: 0.0, eps: 1.5e-4}
target: {sync_updates: 250, tau: null}
eval: {episodes: 30, epsilon: 0.001, points: 1, holdout: 0.0}
log: {every_updates: 500}
