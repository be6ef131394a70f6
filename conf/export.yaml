defaults:
  - command
  - _self_

policy: ???  # a run folder, an agent file or a catalogue name
algorithm: null  # FILE.py:Class, if the policy has a network of your own
out: ???
overwrite: false

hydra:
  help:
    header: Write a policy as ONNX.
