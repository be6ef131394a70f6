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

dataset: pong-quickstart  # a catalogue name or a path; [a,b] mixes several
out: runs  # each run gets a folder of its own in here
updates: 20000
start_from: null  # a run folder to go on from, with its own settings, to this many updates in all
keep_checkpoints: true  # false leaves only the final policy, once the run has finished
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
  points: 5  # evenly spaced over each phase; a checkpoint is kept at each
  interim_episodes: 2  # at each earlier point
  holdout: 0.0  # share of episodes kept out of training, for TD error and action agreement
  target_return: null  # algo=dt; null takes the one from its data
  fqe: false  # also estimate each point's value from the training data, by fitted Q evaluation
  fqe_updates: null  # null follows from gamma

online:  # go on learning in the environment, after the offline updates
  steps: 0  # agent steps; at 0, no other key here has an effect
  emulators: 16
  replay_capacity: 1000000  # transitions
  warmup_steps: 1000  # before the first online update
  steps_per_update: 4
  dataset_share: 0.5  # of each batch; the rest is the agent's own play
  exploration:  # epsilon
    start: 0.1
    end: 0.01
    decay_steps: 40000

log:
  every_updates: 250
  tensorboard: false
  wandb: null  # a project name

hydra:
  help:
    header: Learn from a fixed dataset. A repeated command skips finished runs and resumes the rest.
