# @package _global_
# sfujim/BCQ, discrete_BCQ/main.py.
published_for: [bcq]
network: nature  # this source does not pad
loss: huber
optimizer: {name: adam, lr: 6.25e-5, eps: 1.5e-4}
target: {sync_updates: 8000}  # this source counts in updates
updates: 1000000  # its max_timesteps, which counts updates
