# @package _global_
# aviralkumar2907/CQL, atari/: 4 on 1% of the data, and 1 on 10%.
algo:
  alpha: "${offline_dqn.lookup:${subset.fraction},{0.01: 4.0, 0.1: 1.0}}"
