# @package _global_
target: {sync_updates: 500}
optimizer: {lr: 1.0e-3}
n_step: 3
