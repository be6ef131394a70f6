description: Whole chains of episodes of pong-replay-v0, spread over its run.
file: pong-replay-500k-v0.actions
game: pong
protocol: sticky
transitions: 499997
behaviour_score: 2.7
content_hash: d5c75dd448386697b6b0e47d798007c58d75403f5eefcec1cb4d08540f355f16
agent: pong-replay-v0.agent.pt
agent_score: 16.4
command: >-
  python -m offline_dqn.convert source=pong-replay-v0 to=actions steps=500000
  out=pong-replay-500k-v0.actions
