# @package _global_
algo:
  name: bc
dueling: false  # it has no values to split
