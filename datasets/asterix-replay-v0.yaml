description: Everything that an online DQN saw while it learned, from random play on.
file: asterix-replay-v0.actions
game: asterix
protocol: sticky
transitions: 1000000
behaviour_score: 911.4
content_hash: 69b587118ef7a84b848732e0577961e92576ed1a0f6a7b8b6c88313b4ceb2cd1
agent: asterix-replay-v0.agent.pt
agent_score: 1496.7
command: >-
  python -m offline_dqn.collect game=asterix steps=1000000 seed=0 n_step=3 steps_per_update=16
  threads=1 out=asterix-replay-v0.h5
