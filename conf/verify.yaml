defaults:
  - command
  - foreign
  - _self_

dataset: ???
replay: true  # false checks only the structure and the content hash
keep_edits: null  # a new file: write a dataset that you edited there, with a hash of its own

hydra:
  help:
    header: Check that a dataset is intact, and that the emulator gives what it holds.
