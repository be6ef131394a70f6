defaults:
  - command
  - foreign
  - _self_

dataset: ???
replay: true  # false checks only the structure and the content hash

hydra:
  help:
    header: Check that a dataset is intact, and that the emulator gives what it holds.
