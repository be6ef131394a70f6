defaults:
  - command
  - foreign
  - _self_

dataset: ???
plot: null  # a .png, .svg or .pdf file for returns, action mix, coverage and sample frames

hydra:
  help:
    header: Show what a dataset holds.
