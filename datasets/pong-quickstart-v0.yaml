description: >-
  One good Pong agent, playing with 5% random actions. It is small enough to ship, and it favours
  methods that stay close to the data.
file: pong-quickstart-v0.h5
game: pong
protocol: sticky
transitions: 120000
behaviour_score: 8.7
content_hash: 26f36a3da9ef7f0c7299597ea0e01a4a732df7c6cce16746e9f6148d6a9f4ea8
agent: pong-quickstart-v0.agent.pt
agent_score: 14.9
agent_is: a checkpoint of `python -m offline_dqn.collect game=pong` on 2 cores, at 490,275 steps
command: >-
  python -m offline_dqn.collect policy=pong-quickstart-v0 epsilon=0.05
  steps=120000 emulators=6 seed=1 out=pong-quickstart-v0.h5
