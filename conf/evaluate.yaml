defaults:
  - command
  - _self_

policy: ???  # a run folder, an agent file or a catalogue name
algorithm: null  # FILE.py:Class, if the policy has a network of your own
episodes: 10  # 0 starts no emulator
epsilon: 0.001
seed: 0
video: null  # a .mp4, .webm or .gif file for the first episode
overwrite: false
dataset: null  # also estimate the policy's value from this data, by fitted Q evaluation
fqe_updates: 5000
device: auto
threads: 1

hydra:
  help:
    header: Score a saved policy.
