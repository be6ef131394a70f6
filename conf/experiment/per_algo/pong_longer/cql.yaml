# @package _global_
algo: {alpha: 0.1}
n_step: 10
optimizer: {lr: 1.0e-3}
