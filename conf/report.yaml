defaults:
  - command
  - _self_

runs: runs  # a folder, or [a,b]
out: report
method: null  # an algorithm's name or a row's label; by default, cql
baseline: null  # by default, dqn
tuning_seeds: []  # choose each algorithm's settings on these seeds, and report only the others
figures: svg  # svg | pdf

hydra:
  help:
    header: Turn run folders into tables, figures and one HTML page.
