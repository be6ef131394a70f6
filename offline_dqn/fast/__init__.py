"""Speed, applied from outside to plain models."""
