defaults:
  - command
  - learner
  - foreign
  - _self_
  - recipe: fast
  - algo: cql
  - optional tuned: ${recipe}/${algo}
  - optional experiment/per_algo: null  # an experiment may give each algorithm values of its own
  - experiment: null
  - override hydra/launcher: joblib

dataset: pong-quickstart  # a catalogue name or a path; [a,b] mixes several
out: runs  # each run gets a folder of its own in here
updates: 20000
optimizer:
  lr: 1.0e-3
  final_lr_fraction: 0.0

subset:
  fraction: 1.0  # of the transitions, in whole episodes
  pick: spread  # spread (over the run) | first | last | best
  seed: 0

eval:
  episodes: 10  # for the final score; 0 starts no emulator
  epsilon: 0.001  # google-research/batch_rl
  points: 5  # evenly spaced over the run; the last is the final one
  interim_episodes: 2  # at each earlier point
  holdout: 0.0  # share of episodes kept out of training, for TD error and action agreement

log:
  every_updates: 250
  tensorboard: false
  wandb: null  # a project name

hydra:
  help:
    header: Learn from a fixed dataset. A repeated command skips finished runs and resumes the rest.
