defaults:
  - command
  - _self_

runs: runs  # a folder or a pack, or [a,b]
scores: null  # CSV files of outside scores, with dataset, algo, score and, for single runs, seed
out: report
method: null  # an algorithm, a label, or 'cql alpha=1'; by default, cql
baseline: null  # one or [a,b]; by default dqn and bc where they ran, and any outside scores
algos: null  # the columns to keep, in order, each written as method is
datasets: null  # the rows to keep, in order: names, games, or patterns such as '*-replay'
where: null  # keep runs with these settings, as in {updates:5000,alpha:[0.1,1]}
names: null  # as in {cql:Ours,pong-replay-v0:Pong}; or a list, with one for each of algos
tuning_seeds: []  # choose each algorithm's settings on these seeds, and report only the others
# Choose settings and checkpoints without the emulator: holdout_agreement | holdout_td_error |
# holdout_loss | fqe_value_at_starts | fqe_value_over_logged_states
choose_by: null
figures: svg  # svg | pdf
pack: false  # also write runs.zip: every run, without its weights, in one file that runs= reads

hydra:
  help:
    header: Turn run folders into tables, figures and one HTML page.
