description: Everything that an online DQN saw while it learned, from random play on.
file: breakout-replay-v0.actions
game: breakout
protocol: sticky
transitions: 1000000
behaviour_score: 22.6
content_hash: 74fc42df14549b3c4b4bc319b300dd4abba3c78bd8f93478c47a4133e25b21ba
agent: breakout-replay-v0.agent.pt
agent_score: 47.7
command: >-
  python -m offline_dqn.collect game=breakout steps=1000000 seed=0 optimizer.final_lr_fraction=0.1
  n_step=3 steps_per_update=16 replay_capacity=1000000 threads=1 out=breakout-replay-v0.h5
