# @package _global_
n_step: 1
optimizer: {lr: 3.0e-4}
