"""Offline reinforcement learning on Atari, centred on CQL."""
