# @package _global_
# What the published agents share; tuned/paper/ holds what each has of its own.
# Sources: google/dopamine (dqn.gin) and google-research/batch_rl.
recipe: paper
published_for: []  # each file in tuned/paper/ names its algorithm
network: dopamine  # the Nature layers, with those sources' padding and initialisation
dueling: false
gamma: 0.99  # for each agent step
n_step: 1  # agent steps
batch_size: 32  # transitions
target:
  sync_updates: 2000  # the sources' 8,000 agent steps, at 4 steps an update
optimizer:
  final_lr_fraction: 1.0  # a constant rate
