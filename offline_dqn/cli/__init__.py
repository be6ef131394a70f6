"""What the commands share: arguments, errors and sweeps, on top of Hydra."""
