"""From `algo.*` settings to an `Algorithm`, built in or from the user's own file."""

import importlib.util
import inspect
import sys
from functools import cache
from pathlib import Path
from typing import Any

from offline_dqn.agents.algorithm import Algorithm
from offline_dqn.agents.bc import BC
from offline_dqn.agents.bcq import BCQ
from offline_dqn.agents.cql import CQL
from offline_dqn.agents.dqn import DQN
from offline_dqn.agents.iql import IQL
from offline_dqn.errors import UserError, unknown
from offline_dqn.files import file_sha256
from offline_dqn.settings import Learning

BUILT_IN: dict[str, type[Algorithm]] = {
    "dqn": DQN,
    "qrdqn": DQN,
    "rem": DQN,
    "cql": CQL,
    "bc": BC,
    "bcq": BCQ,
    "iql": IQL,
}
SWITCHES = ("double", "dr3")
"""Top-level settings that an algorithm receives if it has a field of that name."""
_HEAD_BY_NAME = {"qrdqn": "quantile", "rem": "rem"}


def algorithm_class(algo: dict[str, Any]) -> type[Algorithm]:
    """The class for settings that the user gave. Never call this with what a data file says."""
    if "source" in algo:
        path, _, name = str(algo["source"]).rpartition(":")
        if not Path(path).is_file():
            raise UserError(f"algo.source={algo['source']} should be FILE.py:Class; no such file")
        return _import_class(Path(path), name, file_sha256(Path(path)))
    if algo.get("name") not in BUILT_IN:
        raise unknown("algorithm", algo.get("name"), BUILT_IN)
    return BUILT_IN[algo["name"]]


def build_algorithm(settings: Learning, kind: type[Algorithm] | None = None) -> Algorithm:
    kind = kind or algorithm_class(settings.algo)
    name = settings.algo.get("name")
    if name is None:
        raise UserError("algo.name is required: the algorithm's YAML file must give it")
    if _HEAD_BY_NAME.get(name, settings.head) != settings.head:
        raise UserError(f"algo={name} means head={_HEAD_BY_NAME[name]}; for another, use algo=dqn")
    values = {key: value for key, value in settings.algo.items() if key not in ("name", "source")}
    for switch in SWITCHES:
        if switch in kind.model_fields:
            values[switch] = getattr(settings, switch)
        elif getattr(settings, switch):
            raise UserError(f"algo={name} has no use for {switch}; leave that key out")
    if kind is BCQ and not settings.double:
        raise UserError("algo=bcq is defined with a double target; set double=true")
    return kind.check(values, prefix="algo.").adapted_to(settings)


def code_identity(algorithm: Algorithm) -> dict[str, Any]:
    """Our classes by their versions, and a user's by the hash of its source."""
    identity: dict[str, Any] = {}
    for kind in type(algorithm).__mro__:
        if issubclass(kind, Algorithm):
            ours = kind.__module__.startswith("offline_dqn.agents.")
            identity[kind.__name__] = kind.version if ours else _source_hash(kind)
    return identity


def _source_hash(kind: type) -> str:
    path = getattr(inspect.getmodule(kind), "__file__", None)
    if path is None or not Path(path).is_file():
        raise UserError(f"define {kind.__name__} in a .py file, whose hash identifies its runs")
    return file_sha256(Path(path))


@cache
def _import_class(path: Path, name: str, sha256: str) -> type[Algorithm]:
    spec = importlib.util.spec_from_file_location(f"user_algorithm_{sha256[:12]}", path)
    if spec is None:
        raise UserError(f"algo.source: {path} is not a Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Compiled afresh: cached bytecode can outlive an edit, and the hash must be of what runs.
    exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    kind = getattr(module, name, None)
    if not (isinstance(kind, type) and issubclass(kind, Algorithm)):
        raise UserError(f"algo.source: {path} has no subclass of Algorithm named {name!r}")
    return kind
