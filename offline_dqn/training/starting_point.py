"""What a collection starts from: its settings, reconciled with a saved policy and a dataset."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import yaml

from offline_dqn.agents.algorithm import Algorithm
from offline_dqn.agents.effects import settings_as_used, unused_settings
from offline_dqn.agents.policy import Policy
from offline_dqn.agents.registry import build_algorithm, code_identity
from offline_dqn.data.loading import load_dataset
from offline_dqn.data.selection import Selection
from offline_dqn.envs.emulator import count_actions, emulator_identity
from offline_dqn.envs.environment import GymEnvironment
from offline_dqn.envs.protocol import AnyEnvironment, Protocol
from offline_dqn.envs.registered import gym_environment
from offline_dqn.errors import UserError
from offline_dqn.files import shipped
from offline_dqn.runs.policies import PolicyFile, find_policy
from offline_dqn.schema import flattened
from offline_dqn.storage.episode import Header
from offline_dqn.training.collect_settings import UNSAVED_POLICIES, CollectSettings
from offline_dqn.training.online import check_can_learn_online
from offline_dqn.training.online_heritage import Heritage
from offline_dqn.training.randomness import Randomness

_PLAYING_KEYS = {"steps", "seed", "emulators"}
_LOCAL_KEYS = {
    *("out", "overwrite", "device", "threads", "checkpoint_seconds", "fast_paths"),
    *("game", "env", "protocol", "policy", "start_from", "dataset"),
}
"""They say where and how it is done, or the header holds what they stand for."""
_LEARNING_LOCAL_KEYS = {"recipe", "published_for", "compile", "observations"}


@dataclass(frozen=True)
class StartingPoint:
    settings: CollectSettings
    """As they are used."""
    header: Header
    policy: Policy | None
    policy_file: Path | None
    logged: Selection | None


def starting_point(settings: CollectSettings) -> StartingPoint:
    """Every mistake in the settings shows here, before any work starts."""
    plays_saved = settings.policy not in UNSAVED_POLICIES
    source = settings.policy if plays_saved else settings.start_from
    file = find_policy(source) if source else None
    policy = saved = _saved_policy(file, settings) if file else None
    heritage = Heritage(file, saved) if file and saved and settings.start_from else None
    logged = _logged(settings, heritage)
    environment = _environment(settings, saved, logged)
    facts: dict[str, Any] = {
        "made_by": "collect",
        "policy": "online" if settings.policy == "online" else "saved" if saved else "random",
        "initial_weights_sha256": saved.weights_sha256 if saved else None,
        "mixed_with": logged.content_hash if logged else None,
    }
    if settings.policy == "online":
        settings, policy = _learning(settings, environment, heritage, logged)
        facts["settings"] = _learning_settings(settings, policy.algorithm)
        facts["code"] = code_identity(policy.algorithm, settings.architecture)
    else:
        applied = _PLAYING_KEYS | ({"epsilon"} if saved else set())
        loading = {"network", "algorithm"} if saved else set()
        idle = {*CollectSettings.model_fields} - applied - loading - _LOCAL_KEYS
        _refuse_given(settings, dict.fromkeys(idle, f"with policy={settings.policy}"))
        facts["settings"] = settings.model_dump(include=applied)
        if saved and (settings.algorithm or saved.architecture.has_own_network):
            facts["code"] = code_identity(saved.algorithm, saved.architecture)
    played = {"protocol": environment, "num_actions": count_actions(environment)}
    header = Header.check(played | emulator_identity(environment) | {"provenance": facts})
    return StartingPoint(settings, header, policy, file and file.path, logged)


def _saved_policy(file: PolicyFile, settings: CollectSettings) -> Policy:
    network = settings.network if "network" in settings.given else None
    policy = file.load("cpu", settings.algorithm, network)
    if not policy.games:
        return policy
    names = ", ".join(game.name for game in policy.games)
    if settings.start_from:
        raise UserError(f"online learning plays one game, but that policy has {names}")
    if not settings.game:
        raise UserError(f"that policy plays {names}; add one, as in game={policy.protocol.name}")
    return policy.for_game(settings.game)


def _logged(settings: CollectSettings, heritage: Heritage | None) -> Selection | None:
    if not settings.dataset:
        return None
    chosen = (
        settings.protocol_keys if settings.protocol_keys or "protocol" in settings.given else None
    )
    hints: dict[str, Any] = {"game": settings.game, "env": settings.env, "protocol": chosen}
    if heritage:
        hints = heritage.hints | {key: hint for key, hint in hints.items() if hint is not None}
    whole = Selection([load_dataset(name, **hints) for name in settings.dataset])
    return heritage.trained_part_of(whole) if heritage else whole


def _environment(
    settings: CollectSettings, saved: Policy | None, logged: Selection | None
) -> AnyEnvironment:
    """The keys that were given, over the policy's environment, the data's, or the default one."""
    base: AnyEnvironment | None = logged.environments[0] if logged else None
    if not base and settings.game:
        base = Protocol(game=settings.game)
    elif not base and settings.env:
        base = gym_environment(settings.env)[0]
    if saved:
        if base and base.name != saved.protocol.name:
            key = "dataset" if logged else "game" if settings.game else "env"
            raise UserError(
                f"that policy plays {saved.protocol.name}, not {base.name}; leave {key} out"
            )
        base = saved.protocol
    if base is None:
        raise UserError("game or env is required, as in game=pong or env=CartPole-v1")
    given = settings.protocol_keys
    if isinstance(base, GymEnvironment) and (atari := given.keys() - {"max_episode_steps"}):
        raise UserError(f"protocol.{min(atari)} is for Atari, not for {base.name}; leave it out")
    environment = type(base).check(dict(base) | given, prefix="protocol.")
    if saved and count_actions(environment) != saved.num_actions:
        raise UserError("that policy has another action set; leave protocol.full_action_space out")
    if logged and (theirs := logged.environments[0]) != environment:
        keys = " ".join(f"{k}={v}" for k, v in theirs if getattr(environment, k) != v)
        raise UserError(
            f"{logged.name} was played under another protocol ({keys}); give that under "
            "protocol, or leave dataset out"
        )
    return environment


def _learning(
    settings: CollectSettings,
    environment: AnyEnvironment,
    heritage: Heritage | None,
    logged: Selection | None,
) -> tuple[CollectSettings, Policy]:
    """The settings as they are used, and the policy that starts to learn."""
    if isinstance(environment, GymEnvironment) and settings.recipe == "fast":
        text = (shipped("conf") / "tuned" / "gymnasium" / "online.yaml").read_text(encoding="utf-8")
        settings = settings.with_defaults(flattened(yaml.safe_load(text)))
    if heritage:
        settings = heritage.passed_to(settings)
    if logged:
        settings = settings.with_defaults({"returns_stop_at_lost_life": False})
        if settings.returns_stop_at_lost_life:
            raise UserError(
                "a dataset does not mark lost lives, so its returns would differ from the new "
                "ones; leave returns_stop_at_lost_life out"
            )
    algorithm = build_algorithm(settings)
    check_can_learn_online(algorithm, logged)
    settings = settings_as_used(settings, algorithm, logged or environment)
    _refuse_given(settings, _idle_in_learning(settings, algorithm))
    if settings.exploration.start is None:
        start = {"start": settings.epsilon if heritage else 1.0}
        settings = settings.model_copy(
            update={"exploration": settings.exploration.model_copy(update=start)}
        )
    num_actions = count_actions(environment)
    with Randomness(settings.seed, torch.device("cpu")).active():
        network = algorithm.build_network(settings.architecture, num_actions)
    if heritage:
        heritage.give_weights_to(network, settings.algo["name"])
    return settings, Policy(
        network, algorithm, settings.architecture, environment, num_actions, settings.gamma
    )


def _idle_in_learning(settings: CollectSettings, algorithm: Algorithm) -> dict[str, str]:
    """The keys that have no effect, and when."""
    unused = unused_settings(settings, algorithm) - _LEARNING_LOCAL_KEYS
    idle = dict.fromkeys(unused, f"on algo={settings.algo['name']} with these settings")
    if not settings.start_from:
        idle["algorithm"] = "without a saved policy, where algo chooses"
    if not settings.start_from or settings.exploration.start is not None:
        idle["epsilon"] = "while exploration.start and exploration.end set the share of random play"
    if not settings.dataset:
        idle["dataset_share"] = "without a dataset"
    elif settings.prioritized.enabled and settings.dataset_share:
        idle["dataset_share"] = "under prioritised replay"
    return idle


def _learning_settings(settings: CollectSettings, algorithm: Algorithm) -> dict[str, Any]:
    """Those that shape the data, by dotted key."""
    left_out = {*_LOCAL_KEYS, *_LEARNING_LOCAL_KEYS, *_idle_in_learning(settings, algorithm)}
    values = settings.model_dump(mode="json", exclude=left_out | {"algorithm", "epsilon"})
    algo = {"name": settings.algo["name"], **algorithm.model_dump(mode="json")}
    values |= {"algo": algo, "network": settings.network_name}
    return {key: value for key, value in flattened(values).items() if key not in left_out}


def _refuse_given(settings: CollectSettings, idle: Mapping[str, str]) -> None:
    values = dict(settings)
    for key in sorted(settings.given):
        when = idle.get(key) or idle.get(key.partition(".")[0])
        if when and values.get(key, True) is not None:
            raise UserError(f"{key} has no effect {when}; leave it out")
