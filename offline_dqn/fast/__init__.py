"""Speed, applied from outside to plain models. `fast_paths=false` applies none of it."""

from offline_dqn.fast.modules import accelerate

__all__ = ["accelerate"]
