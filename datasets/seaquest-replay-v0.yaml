description: Everything that an online DQN saw while it learned, from random play on.
file: seaquest-replay-v0.actions
game: seaquest
protocol: sticky
transitions: 1000000
behaviour_score: 395.7
content_hash: 9a6fa582a2dd2e424fd797051fcd33b2dd5f89838f0b8cce4c824ac5846e6485
agent: seaquest-replay-v0.agent.pt
agent_score: 551.3
command: >-
  python -m offline_dqn.collect game=seaquest steps=1000000 seed=0 n_step=3 steps_per_update=16
  threads=1 out=seaquest-replay-v0.h5
