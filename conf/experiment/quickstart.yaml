# @package _global_
# The quickstart's settings, for every algorithm. They were chosen on seed 100 (docs/results.md).
dataset: pong-quickstart-v0
updates: 5000
network: small
centre_small: true
gamma: 0.99
n_step: 1
batch_size: 32
optimizer: {name: adam, lr: 1.0e-3, final_lr_fraction: 0.0, eps: 1.5e-4}
target: {sync_updates: 250, tau: null}
eval: {episodes: 10, epsilon: 0.001, points: 5, interim_episodes: 1}
