# @package _global_
online:
  dataset_share: 0.0
  exploration: {start: 1.0, decay_steps: 10000}
