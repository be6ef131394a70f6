# What a log does not say about itself. An error asks for each when it is needed.
game: null  # an Atari game; an id such as PongNoFrameskip-v4 gives its protocol too
env: null  # in place of game, any registered Gymnasium id, such as CartPole-v1
protocol: null  # sticky | noop_starts | deterministic, or {key:value,...} over what the log says
rewards: null  # raw | clipped
