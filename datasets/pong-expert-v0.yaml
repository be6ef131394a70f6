description: The final agent of pong-replay-v0, playing with 10% random actions.
file: pong-expert-v0.actions
game: pong
protocol: sticky
transitions: 200000
behaviour_score: 5.4
content_hash: 23b11dbba868ca7d7991a474ddf23922a869589daf236f81146c264b905d23a1
agent: pong-replay-v0.agent.pt
agent_score: 16.4
command: >-
  python -m offline_dqn.collect policy=pong-replay-v0 epsilon=0.1 steps=200000 seed=1 threads=1
  out=pong-expert-v0.h5
