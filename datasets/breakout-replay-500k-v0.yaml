description: Whole chains of episodes of breakout-replay-v0, spread over its run.
file: breakout-replay-500k-v0.actions
game: breakout
protocol: sticky
transitions: 499994
behaviour_score: 22.3
content_hash: a38e18c83ad568ed0b92fdd33827e0db9e87497c2976ac0dbc7b7b5b55a6dc65
agent: breakout-replay-v0.agent.pt
agent_score: 47.7
command: >-
  python -m offline_dqn.convert source=breakout-replay-v0 to=actions steps=500000
  out=breakout-replay-500k-v0.actions
