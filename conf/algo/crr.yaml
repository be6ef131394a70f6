# The values of Wang et al. (2020).
name: crr
weighting: exp  # exp (of the advantage / beta) | binary (1 where it is positive)
beta: 1.0
max_weight: 20.0
