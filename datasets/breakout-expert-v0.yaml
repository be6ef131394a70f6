description: The final agent of breakout-replay-v0, playing with 10% random actions.
file: breakout-expert-v0.actions
game: breakout
protocol: sticky
transitions: 200000
behaviour_score: 37.9
content_hash: 6a1ec0320c0684692bf154d971d0ecb71a0ea4e2ecdd8e950a8c86eadd9d72c2
agent: breakout-replay-v0.agent.pt
agent_score: 47.7
command: >-
  python -m offline_dqn.collect policy=breakout-replay-v0 epsilon=0.1 steps=200000 seed=1
  threads=1 out=breakout-expert-v0.h5
