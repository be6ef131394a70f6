# @package _global_
optimizer: {lr: 5.0e-4}
