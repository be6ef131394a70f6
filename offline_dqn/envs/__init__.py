"""What an environment is, and how it is played."""
