description: The final agent of asterix-replay-v0, playing with 10% random actions.
file: asterix-final-v0.actions
game: asterix
protocol: sticky
transitions: 200000
behaviour_score: 1185.9
content_hash: cd12430670159e15d37259450600b971a40e7b79121ef5c4be932858d94fb640
agent: asterix-replay-v0.agent.pt
agent_score: 1496.7
command: >-
  python -m offline_dqn.collect policy=asterix-replay-v0 epsilon=0.1 steps=200000 seed=1 threads=1
  out=asterix-final-v0.h5
