name: sarsa
source: sarsa.py:Sarsa
monte_carlo_share: 0.5
