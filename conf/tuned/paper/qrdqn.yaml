# @package _global_
# google-research/batch_rl, fixed_replay/configs/quantile.gin.
published_for: [qrdqn]
quantiles: 200
optimizer: {name: adam, lr: 5.0e-5, eps: 3.125e-4}
updates: 12500000  # 200 iterations of 250,000 agent steps, at 4 steps an update
