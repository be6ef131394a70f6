description: Whole chains of episodes of asterix-replay-v0, spread over its run.
file: asterix-replay-500k-v0.actions
game: asterix
protocol: sticky
transitions: 500108
behaviour_score: 913.9
content_hash: 898c9e3479ba57546a690b1ded9e3e580c0f0bb7bf47d1f49534ad22576d0dcc
agent: asterix-replay-v0.agent.pt
agent_score: 1496.7
command: >-
  python -m offline_dqn.convert source=asterix-replay-v0 to=actions steps=500000
  out=asterix-replay-500k-v0.actions
