"""What a collection starts from: its settings, reconciled with a saved policy if it has one."""

from dataclasses import dataclass
from pathlib import Path

import torch

from offline_dqn.agents.policy import Policy, _policy_file, load_policy
from offline_dqn.agents.registry import build_algorithm
from offline_dqn.data.loading import load_dataset
from offline_dqn.data.selection import Selection
from offline_dqn.envs.emulator import count_actions, emulator_identity
from offline_dqn.envs.environment import GymEnvironment
from offline_dqn.envs.protocol import AnyEnvironment, Protocol, protocol_of
from offline_dqn.envs.registered import gym_environment
from offline_dqn.errors import UserError
from offline_dqn.storage.cards import policy_path
from offline_dqn.storage.episode import Header
from offline_dqn.training.collect_settings import CollectSettings
from offline_dqn.training.online import check_can_learn_online
from offline_dqn.training.randomness import Randomness

_PLAYING_KEYS = {"steps", "seed", "emulators"}
_LOCAL_KEYS = {
    *("out", "overwrite", "device", "threads", "checkpoint_seconds", "fast_paths", "observations"),
    *("game", "env", "protocol", "policy", "start_from", "dataset"),
}


@dataclass(frozen=True)
class StartingPoint:
    settings: CollectSettings
    header: Header
    policy: Policy | None
    policy_file: Path | None
    logged: Selection | None


def starting_point(settings: CollectSettings) -> StartingPoint:
    source = settings.start_from or settings.policy
    file = None if source in ("online", "random") else _policy_file(policy_path(source))
    policy = saved = load_policy(file) if file else None
    environment = _environment(settings, saved)
    settings = settings.model_copy(update={"observations": environment.observations})
    num_actions, logged = count_actions(environment), None
    keys = _PLAYING_KEYS | ({"epsilon"} if saved else set())
    if settings.policy == "online":
        if saved:
            settings = settings.model_copy(update=dict(saved.architecture))
        logged = (
            Selection([load_dataset(name) for name in settings.dataset])
            if settings.dataset
            else None
        )
        algorithm = build_algorithm(settings)
        check_can_learn_online(algorithm, logged)
        with Randomness(settings.seed, torch.device("cpu")).active():
            network = algorithm.build_network(settings.architecture, num_actions)
        if saved:
            network.load_state_dict(saved.network.state_dict())
        policy = Policy(
            network, algorithm, settings.architecture, environment, num_actions, settings.gamma
        )
        keys = settings.model_dump().keys() - _LOCAL_KEYS
    provenance = {
        "made_by": "collect",
        "policy": "online" if settings.policy == "online" else "saved" if saved else "random",
        "settings": settings.model_dump(mode="json", include=keys),
        "initial_weights_sha256": saved.weights_sha256 if saved else None,
        "mixed_with": logged.content_hash if logged else None,
    }
    described = {"protocol": environment, "num_actions": num_actions, "provenance": provenance}
    header = Header.check(described | emulator_identity(environment))
    return StartingPoint(settings, header, policy, file, logged)


def _environment(settings: CollectSettings, saved: Policy | None) -> AnyEnvironment:
    """The keys that were given, over the saved policy's environment or else the default one."""
    given = {key: value for key, value in settings.protocol.items() if value is not None}
    theirs = saved.protocol if saved else None
    asked: AnyEnvironment | None = None
    if settings.game:
        given = protocol_of(settings.game) | given
        asked = Protocol(game=settings.game)
    elif settings.env:
        asked = gym_environment(settings.env)[0]
    if theirs and asked and asked.name != theirs.name:
        key = "game" if settings.game else "env"
        raise UserError(f"that policy plays {theirs.name}, not {asked.name}; leave {key} out")
    base = theirs or asked
    if base is None:
        raise UserError("game or env is required, as in game=pong or env=CartPole-v1")
    if isinstance(base, GymEnvironment) and (atari := sorted(given.keys() - {"max_episode_steps"})):
        raise UserError(f"protocol.{atari[0]} is for Atari, not for {base.name}; leave it out")
    environment = type(base).check(base.model_dump() | given, prefix="protocol.")
    if saved and count_actions(environment) != saved.num_actions:
        raise UserError("that policy has another action set; leave protocol.full_action_space out")
    return environment
