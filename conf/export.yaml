defaults:
  - command
  - _self_

policy: ???  # a run folder, a policy file, a dataset with an agent beside it, or a catalogue name
checkpoint: null  # of a run: its number of updates; null is the newest
algorithm: null  # FILE.py:Class, if the policy's algorithm builds a network of your own
network: null  # FILE.py:Class, if the policy has an encoder of your own
game: null  # which one, if the policy plays several
out: ???
overwrite: false

hydra:
  help:
    header: Write a policy as ONNX.
