defaults:
  - command
  - _self_

out: quickstart
seeds: [0, 1, 2]
updates: null  # by default, as in conf/experiment/quickstart.yaml
eval:
  episodes: 10
device: auto
threads: auto

hydra:
  help:
    header: Train offline DQN and CQL on the bundled Pong data, and compare them.
