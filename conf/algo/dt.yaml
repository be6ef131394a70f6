# @package _global_
# Sized for a CPU. The values of Chen et al. (2021) for Atari are in brackets.
algo:
  name: dt
  target_return: null  # the score to ask for; null is that of the data's best episode
  context: 8  # agent steps [30]
  layers: 2  # [6]
  width: 128  # [128]
  attention_heads: 4  # [8]
  dropout: 0.0  # [0.1]
  max_timestep: 4096  # later steps of an episode share one embedding
batch_size: 16  # windows [128]
dueling: false  # it has no values to split
