defaults:
  - command
  - foreign
  - _self_

source: ???  # a path, a catalogue name or a Minari id
out: ???
to: hdf5  # hdf5 | minari | actions
steps: null  # with to=actions: only about this many, spread over the run
overwrite: false

hydra:
  help:
    header: Import a log, rebuild an action log, or export a dataset.
