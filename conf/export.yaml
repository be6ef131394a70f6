defaults:
  - command
  - _self_

policy: ???  # a run folder or an agent file
algorithm: null  # FILE.py:Class, if the policy has a network of your own
out: ???
overwrite: false

hydra:
  help:
    header: Write a policy as ONNX.
