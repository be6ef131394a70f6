# @package _global_
# google-research/batch_rl, fixed_replay/configs/dqn.gin.
published_for: [dqn]
loss: huber
optimizer: {name: rmsprop, lr: 2.5e-4, eps: 1.0e-5}  # centred, decay 0.95, no momentum
updates: 12500000  # 200 iterations of 250,000 agent steps, at 4 steps an update
