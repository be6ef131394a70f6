defaults:
  - command
  - foreign
  - _self_

policy: ???  # a run folder, a policy file, a dataset with an agent beside it, or a catalogue name
checkpoint: null  # of a run: its number of updates, or all; null is the newest
algorithm: null  # FILE.py:Class, if the policy's algorithm builds a network of your own
network: null  # FILE.py:Class, if the policy has an encoder of your own
episodes: 10  # for each game; 0 starts no emulator
epsilon: null  # null is the run's eval.epsilon, or else 0.001
seed: null  # null is the run's own, or else 0
target_return: null  # for algo=dt; null is the run's own
video: null  # a .mp4, .webm or .gif file for the first episode
overwrite: false
dataset: null  # also estimate the policy's value from this data, by fitted Q evaluation
fqe_updates: null  # null follows from gamma
device: auto
threads: 1
fast_paths: true

hydra:
  help:
    header: Score a saved policy. A run's scores are stored with it, for reports.
