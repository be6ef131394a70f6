description: Everything that an online DQN saw while it learned, from random play on.
file: qbert-replay-v0.actions
game: qbert
protocol: sticky
transitions: 1000000
behaviour_score: 2712.2
content_hash: 4514aa963408b65b321b96eb29c3c17a9d6c630c325b1ebc254834a01b5e71ef
agent: qbert-replay-v0.agent.pt
agent_score: 5824.2
command: >-
  python -m offline_dqn.collect game=qbert steps=1000000 seed=0 optimizer.final_lr_fraction=0.1
  steps_per_update=16 threads=1 out=qbert-replay-v0.h5
