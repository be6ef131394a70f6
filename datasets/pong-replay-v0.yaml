description: Everything that an online DQN saw while it learned, from random play on.
file: pong-replay-v0.actions
game: pong
protocol: sticky
transitions: 1000000
behaviour_score: 2.2
content_hash: 16b8f64268f003fb041503694d2af763d243c6d2aba2fc4b5522fa0da46d2773
agent: pong-replay-v0.agent.pt
agent_score: 16.4
command: >-
  python -m offline_dqn.collect game=pong steps=1000000 seed=0 optimizer.final_lr_fraction=0.1
  threads=1 out=pong-replay-v0.h5
