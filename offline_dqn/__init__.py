"""Offline reinforcement learning on Atari, centred on CQL.

Names are imported on first use, so that commands which need no torch start without it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from offline_dqn.analysis.results import load_results
    from offline_dqn.data.loading import load_dataset
    from offline_dqn.data.selection import Selection
    from offline_dqn.envs.gymnasium_env import make_env
    from offline_dqn.errors import UserError
    from offline_dqn.fitting import fit
    from offline_dqn.runs.policies import load_policy
    from offline_dqn.training.evaluation import evaluate_policy

_MODULES = {
    "Selection": "data.selection",
    "UserError": "errors",
    "evaluate_policy": "training.evaluation",
    "fit": "fitting",
    "load_dataset": "data.loading",
    "load_policy": "runs.policies",
    "load_results": "analysis.results",
    "make_env": "envs.gymnasium_env",
}
__all__ = [
    "Selection",
    "UserError",
    "evaluate_policy",
    "fit",
    "load_dataset",
    "load_policy",
    "load_results",
    "make_env",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
