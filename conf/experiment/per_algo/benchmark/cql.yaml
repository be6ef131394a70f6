# @package _global_
algo: {alpha: 1.0}
optimizer: {lr: 1.0e-3}
target: {sync_updates: 250}
n_step: 10
