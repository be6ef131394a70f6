# @package _global_
# The collector of the DQN Replay Dataset, from google-research/batch_rl, baselines/configs/dqn.gin.
published_for: [dqn]
steps: 50000000  # agent steps: 200 iterations of 250,000
loss: huber
optimizer: {name: rmsprop, lr: 2.5e-4, eps: 1.0e-5}  # centred, with decay 0.95
returns_stop_at_lost_life: false
steps_per_update: 4  # agent steps
replay_capacity: 1000000  # transitions
warmup_steps: 20000  # agent steps
exploration: {end: 0.01, decay_steps: 250000}  # from 1, over this many agent steps
