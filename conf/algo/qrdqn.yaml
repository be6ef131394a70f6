# @package _global_
algo:
  name: qrdqn
head: quantile
