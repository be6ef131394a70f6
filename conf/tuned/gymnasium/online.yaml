# collect env=ID under recipe=fast, for the keys that are not given: such tasks take far fewer steps.
steps: 100000  # transitions to log
steps_per_update: 4  # agent steps
warmup_steps: 1000  # agent steps
exploration: {decay_steps: 10000}  # agent steps
target: {sync_updates: 100}
