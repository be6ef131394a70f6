"""Which of a learner's settings have an effect, and the values that they end up with."""

from typing import Any

import numpy as np
import torch

from offline_dqn.agents.algorithm import Algorithm
from offline_dqn.agents.dqn import DQN
from offline_dqn.agents.encoders import ConvEncoder, ImpalaEncoder, MLPEncoder
from offline_dqn.agents.heads import HEADS
from offline_dqn.agents.networks import QNetwork
from offline_dqn.agents.noise import noisy_layers
from offline_dqn.agents.own_encoder import OwnEncoder
from offline_dqn.agents.registry import is_ours
from offline_dqn.data.selection import Selection
from offline_dqn.envs.environment import Environment
from offline_dqn.errors import UserError
from offline_dqn.schema import flattened
from offline_dqn.settings import CLIPPED_VALUE_LIMIT, Learning


def settings_as_used[Settings: Learning](
    settings: Settings, algorithm: Algorithm, data: Selection | Environment
) -> Settings:
    """`settings` with every null filled in. What the network cannot apply is refused.

    `data` is what is learned from; for learning by play alone, the environment.
    """
    if isinstance(data, Selection) and len(data.environments) > 1 and not algorithm.masks_actions:
        raise UserError(
            f"algo={settings.algo['name']} would learn from actions that a game lacks; pass its "
            "values through only_legal(values, batch.legal) and set masks_actions = True"
        )
    used = {key: getattr(algorithm, key, field.default) for key, field in DQN.model_fields.items()}
    algo = {key: value for key, value in settings.algo.items() if key not in used}
    used |= {"algo": algo, "observations": data.observations}
    settings = settings.model_copy(update=used | {"max_value": _max_value(settings, data)})
    settings = settings.model_copy(update={"n_step": settings.steps_in_a_return})
    _check_network(settings, algorithm)
    return settings


def unused_settings(settings: Learning, algorithm: Algorithm) -> set[str]:
    """The dotted keys that change nothing here. In doubt, as about a user's code, a key counts."""
    kind = type(algorithm)
    unused = {"published_for"} | (algorithm.unused_keys() if "unused_keys" in vars(kind) else set())
    if is_ours(kind.build_network):
        unused |= {key for head in HEADS.values() for key in head.keys}.difference(
            HEADS[settings.head].keys
        )
        if settings.network != "small" or len(settings.observations.frame_shape) not in (2, 3):
            unused.add("centre_small")
    if settings.target.tau is not None:
        unused.add("target.sync_updates")
    if not settings.prioritized.enabled:
        unused |= {"prioritized.exponent", "prioritized.importance_start"}
    keys = flattened(settings.model_dump(include=set(Learning.model_fields)))
    return {key for key in keys if key in unused or key.partition(".")[0] in unused}


def _max_value(settings: Learning, data: Selection | Environment) -> float:
    environment = data.environments[0] if isinstance(data, Selection) else data
    if settings.max_value or environment.clips_rewards:
        return settings.value_limit
    if "max_value" not in HEADS[settings.head].keys:
        return CLIPPED_VALUE_LIMIT
    if not isinstance(data, Selection):
        raise UserError(
            f"head={settings.head} must know how large a value of {environment.name} can be; add "
            "max_value=100 if a step pays up to 1, or in proportion"
        )
    sizes = [np.abs(episode.rewards) for episode in data.episodes()]
    endless = max(size.max() for size in sizes) / max(1 - settings.gamma, 1e-9)
    # Twice the log's most leaves room for a better policy, and for values past a time limit.
    return float(f"{min(endless, 2 * max(size.sum() for size in sizes)):.3g}") or 1.0


def _check_network(settings: Learning, algorithm: Algorithm) -> None:
    """Build one on trial, so that a mistake shows before any work starts."""
    with torch.random.fork_rng(devices=[]):
        network = algorithm.build_network(settings.architecture, 2)

    def has(kind: Any) -> bool:
        return any(isinstance(module, kind) for module in network.modules())

    ignored = {
        "network": not has(ConvEncoder | ImpalaEncoder | MLPEncoder | OwnEncoder)
        and (settings.has_own_network or "network" in settings.given),
        "head": not has(QNetwork) and settings.head != "scalar",
        "dueling": not has(QNetwork) and settings.dueling and "dueling" in settings.given,
        "noisy": settings.noisy and not noisy_layers(network),
    }
    for key in filter(ignored.get, ignored):
        raise UserError(
            f"algo={settings.algo['name']} has a network that makes no use of "
            f"{key}={getattr(settings, key)}; leave {key} out"
        )
