description: The final agent of qbert-replay-v0, playing with 10% random actions.
file: qbert-final-v0.actions
game: qbert
protocol: sticky
transitions: 200000
behaviour_score: 3449.7
content_hash: 8f8772b2ec18e0fc4ba6b13afa486a1d7cb87a6aa4b662ec10786bd4ccabe33b
agent: qbert-replay-v0.agent.pt
agent_score: 5824.2
command: >-
  python -m offline_dqn.collect policy=qbert-replay-v0 epsilon=0.1 steps=200000 seed=1 threads=1
  out=qbert-final-v0.h5
