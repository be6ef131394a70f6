# A process for each job, on this machine.
_target_: hydra_plugins.offline_dqn.BatchLauncher
n_jobs: auto  # jobs at once; auto fills the machine with train's runs, and is 1 for other commands
