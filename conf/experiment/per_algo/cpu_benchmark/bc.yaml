# @package _global_
n_step: 1
optimizer: {lr: 1.0e-3}
