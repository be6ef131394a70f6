description: Whole chains of episodes of qbert-replay-v0, spread over its run.
file: qbert-replay-500k-v0.actions
game: qbert
protocol: sticky
transitions: 499993
behaviour_score: 2697.8
content_hash: 66eb623d98701f37f83a3142cac545e6a7dccd13520ed3533968e3ae40755849
agent: qbert-replay-v0.agent.pt
agent_score: 5824.2
command: >-
  python -m offline_dqn.convert source=qbert-replay-v0 to=actions steps=500000
  out=qbert-replay-500k-v0.actions
