description: The final agent of seaquest-replay-v0, playing with 10% random actions.
file: seaquest-final-v0.actions
game: seaquest
protocol: sticky
transitions: 200000
behaviour_score: 556.8
content_hash: 8eeff407089da4ded012ed9d11b7bb1dd73798fd9180d1e62bbd7e954c41a8da
agent: seaquest-replay-v0.agent.pt
agent_score: 551.3
command: >-
  python -m offline_dqn.collect policy=seaquest-replay-v0 epsilon=0.1 steps=200000 seed=1
  threads=1 out=seaquest-final-v0.h5
