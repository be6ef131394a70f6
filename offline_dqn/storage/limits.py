"""The largest dataset that is read or written. A file that declares more is refused unread."""

MAX_TRANSITIONS = 500_000_000
MAX_EPISODES = 10_000_000
