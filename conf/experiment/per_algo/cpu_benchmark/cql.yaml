# @package _global_
algo: {alpha: 1.0}
n_step: 10
optimizer: {lr: 1.0e-3}
