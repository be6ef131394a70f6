"""Which Gymnasium ids this machine knows. Nothing is imported because an id names it."""

import importlib
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec

import ale_py
import gymnasium

from offline_dqn.errors import nearest

gymnasium.register_envs(ale_py)
_REGISTER_ON_IMPORT = ("minigrid",)
_MAKE_ANY_ID = ("GymV21Environment-v0", "GymV26Environment-v0")
"""Shimmy's bridges, whose options name another environment, and may name a module."""


def is_registered(env_id: str) -> bool:
    if env_id not in gymnasium.registry:
        _register_installed()
    return env_id in gymnasium.registry


def why_unknown(env_id: str | None) -> str | None:
    if env_id is None:
        return "the log names no environment; import it with env=ID to play or score it"
    if ":" in env_id or env_id in _MAKE_ANY_ID:
        return f"env={env_id} names code to import; only a registered id is made"
    if is_registered(env_id):
        return None
    return (
        f"{env_id} is not registered with Gymnasium here; install its package "
        f"(the nearest id is {nearest(env_id, gymnasium.registry)})"
    )


@cache
def _register_installed() -> None:
    """Gymnasium 1 leaves it to the program to import the packages that hold environments."""
    for package in filter(find_spec, _REGISTER_ON_IMPORT):
        importlib.import_module(package)
    for plugin in entry_points(group="gymnasium.envs"):
        known = len(gymnasium.registry)
        register = plugin.load()
        if callable(register) and len(gymnasium.registry) == known:
            register()
