description: Whole chains of episodes of seaquest-replay-v0, spread over its run.
file: seaquest-replay-500k-v0.actions
game: seaquest
protocol: sticky
transitions: 499700
behaviour_score: 394.6
content_hash: 0af05a6c94d36fbffc38e8d1f8f1bd7283deeae975e4124848dd87e210baa164
agent: seaquest-replay-v0.agent.pt
agent_score: 551.3
command: >-
  python -m offline_dqn.convert source=seaquest-replay-v0 to=actions steps=500000
  out=seaquest-replay-500k-v0.actions
