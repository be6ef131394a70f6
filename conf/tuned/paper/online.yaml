# @package _global_
# Online DQN, from google/dopamine, jax/agents/dqn/configs/dqn.gin.
steps: 50000000  # agent steps: 200 iterations of 250,000
loss: mse
optimizer: {name: adam, lr: 6.25e-5, eps: 1.5e-4}
returns_stop_at_lost_life: false
steps_per_update: 4  # agent steps
replay_capacity: 1000000  # transitions
warmup_steps: 20000  # agent steps
exploration: {end: 0.01, decay_steps: 250000}  # from 1, over this many agent steps
