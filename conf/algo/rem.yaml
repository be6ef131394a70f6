# @package _global_
algo:
  name: rem
head: rem
