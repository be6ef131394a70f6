# @package _global_
# aviralkumar2907/CQL, atari/: QR-DQN plus the penalty, not double. Its matched control is qrdqn.
published_for: [cql]
head: quantile
quantiles: 200
algo: {alpha: 4.0}  # for 1% of a 50M-step run; the source uses 1 for 10%
optimizer: {name: adam, lr: 5.0e-5, eps: 3.125e-4}
updates: 12500000  # 200 iterations of 250,000 agent steps, at 4 steps an update
