name: calql
alpha: null  # as for cql
