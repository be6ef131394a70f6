# @package _global_
# Values from sfujim/BCQ.
algo:
  name: bcq
  threshold: 0.3  # an action's probability, as a share of the likeliest one's
  logit_penalty: 0.01
double: true
