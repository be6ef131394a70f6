_target_: hydra_plugins.offline_dqn.GridSweeper
max_batch_size: null
params: null
