name: cql
alpha: null  # weight of the penalty; null takes the default of the head (docs/algorithms.md)
