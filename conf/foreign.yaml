# For a foreign log, what it does not say about itself. An error asks for each when it is needed.
game: null
protocol: null  # sticky | noop_starts | deterministic, or {key:value,...} over sticky
rewards: null  # raw | clipped
