defaults:
  - command
  - learner
  - _self_
  - recipe: fast
  - algo: dqn
  - optional tuned: ${recipe}/online

game: null  # pong, or an id such as PongNoFrameskip-v4; a saved policy brings its own
env: null  # in place of game: a registered Gymnasium id with discrete actions, as CartPole-v1
steps: 1000000  # transitions to log
out: null  # by default, data/NAME.h5
overwrite: false

policy: online  # online (learn while playing) | random | an agent file, run folder or catalogue name
epsilon: 0.1  # share of random actions for a saved policy
algorithm: null  # FILE.py:Class, for a saved policy that your own algorithm trained

protocol:  # null: as the saved policy was trained, or else the default in brackets
  repeat_action_probability: null  # sticky actions [0.25]
  frame_skip: null  # [4]
  max_pool: null  # over the last two frames [true]
  full_action_space: null  # [false]
  noop_max: null  # [0]
  fire_reset: null  # [false]
  max_episode_steps: null  # agent steps [27000]
  mode: null  # [the game's own]
  difficulty: null  # [the game's own]

# With env, the values in tuned/gymnasium/online.yaml take the place of some below.
emulators: 16
replay_capacity: 1000000  # transitions
warmup_steps: 5000  # agent steps before the first update
steps_per_update: 8  # agent steps
returns_stop_at_lost_life: true  # in learning only, as in Mnih et al. (2015); the log is unchanged
exploration:
  start: null  # 1 for a new agent; `epsilon` with start_from
  end: 0.01
  decay_steps: 40000  # agent steps after the warm-up
n_step: 3
batch_size: 64
optimizer:
  final_lr_fraction: 0.1

start_from: null  # a run folder or agent file to go on learning from
dataset: null  # a fixed dataset to mix into the batches
dataset_share: 0.5  # of each batch, on average

hydra:
  help:
    header: Play a game and log every transition. Repeat an interrupted command to continue it.
