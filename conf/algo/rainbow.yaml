# @package _global_
# The six parts of Hessel et al. (2018). Any but the head may be switched off.
algo:
  name: rainbow
head: c51
double: true
dueling: true
noisy: true
n_step: 3
prioritized: {enabled: true, exponent: 0.5}
