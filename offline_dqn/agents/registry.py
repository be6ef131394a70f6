"""From `algo.*` settings to an `Algorithm`, built in or from the user's own file."""

from collections.abc import Callable
from typing import Any

from torch import nn

from offline_dqn.agents.algorithm import Algorithm
from offline_dqn.agents.bc import BC
from offline_dqn.agents.bcq import BCQ
from offline_dqn.agents.calql import CalQL
from offline_dqn.agents.cql import CQL
from offline_dqn.agents.crr import CRR
from offline_dqn.agents.dqn import DQN, QRDQN, REM, Rainbow
from offline_dqn.agents.dt import DT
from offline_dqn.agents.iql import IQL
from offline_dqn.agents.own_code import code_hash, load_class
from offline_dqn.errors import UserError, unknown
from offline_dqn.settings import Architecture, Learning

BUILT_IN: dict[str, type[Algorithm]] = {
    kind.__name__.lower(): kind
    for kind in (DQN, QRDQN, REM, Rainbow, CQL, CalQL, BC, BCQ, IQL, CRR, DT)
}


def algorithm_class(algo: dict[str, Any]) -> type[Algorithm]:
    """The class for settings that the user gave. Never call this with what a data file says."""
    if "source" in algo:
        return load_class(str(algo["source"]), Algorithm, "algo.source")
    if algo.get("name") not in BUILT_IN:
        raise unknown("algorithm", algo.get("name"), BUILT_IN)
    return BUILT_IN[algo["name"]]


def build_algorithm(settings: Learning, kind: type[Algorithm] | None = None) -> Algorithm:
    kind = kind or algorithm_class(settings.algo)
    name = settings.algo.get("name")
    if name is None:
        raise UserError("algo.name is required: the algorithm's YAML file must give it")
    if settings.published_for is not None and name not in settings.published_for:
        raise UserError(
            f"recipe={settings.recipe} has no published setting for algo={name}; set recipe=fast, "
            f"or give your own optimizer.* and length with published_for=[{name}]"
        )
    if settings.has_own_network:
        load_class(settings.network, nn.Module, "network")
    values = {key: value for key, value in settings.algo.items() if key not in ("name", "source")}
    for key in values.keys() & from_data(kind):
        raise UserError(f"algo.{key} is taken from the data; leave that key out")
    for key in DQN.model_fields:  # these have a short key too: `double` beside `algo.double`
        short = getattr(settings, key)
        if key not in kind.model_fields:
            if values.pop(key, None) or short:
                raise UserError(f"algo={name} has no use for {key}; leave that key out")
        elif {key, f"algo.{key}"} <= settings.given and values[key] != short:
            raise UserError(f"{key}={short} and algo.{key}={values[key]} disagree; leave one out")
        elif short is not None and f"algo.{key}" not in settings.given:
            values[key] = short
    return kind.check(values, prefix="algo.").adapted_to(settings)


def from_data(kind: type[Algorithm]) -> set[str]:
    """The fields that are no settings: `adapted_to_data` fills them in."""
    return {name for name, field in kind.model_fields.items() if field.exclude}


def is_ours(code: Any) -> bool:
    """Of a class or a function."""
    return code.__module__.startswith("offline_dqn.agents.")


def code_identity(
    algorithm: Algorithm,
    architecture: Architecture | None = None,
    hash_of: Callable[[type], str] = code_hash,
) -> dict[str, Any]:
    """Our classes by their versions, and a user's by the hash of their code."""
    identity: dict[str, Any] = {}
    for kind in type(algorithm).__mro__:
        if issubclass(kind, Algorithm):
            if not is_ours(kind):
                identity[kind.__name__] = hash_of(kind)
            elif kind.version:
                identity[kind.__name__] = kind.version
    if architecture is not None:
        identity |= algorithm.revisions(architecture)
        if architecture.has_own_network:
            encoder = load_class(architecture.network, nn.Module, "network", afresh=False)
            identity["network"] = code_hash(encoder)
    return identity
