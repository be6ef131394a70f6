"""The games, the rules they are played under, and the emulator."""
