# @package _global_
algo: {alpha: 0.1}
optimizer: {lr: 1.0e-3}
