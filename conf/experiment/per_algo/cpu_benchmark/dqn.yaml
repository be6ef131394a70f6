# @package _global_
n_step: 10
optimizer: {lr: 1.0e-3}
