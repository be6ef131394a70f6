# @package _global_
optimizer: {lr: 3.0e-4}
