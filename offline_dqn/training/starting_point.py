"""What a collection starts from: its settings, reconciled with a saved policy if it has one."""

from dataclasses import replace

from offline_dqn.agents.policy import Policy
from offline_dqn.agents.registry import build_algorithm
from offline_dqn.cli.config import compose
from offline_dqn.envs.protocol import Protocol
from offline_dqn.errors import UserError
from offline_dqn.training.collect_settings import CollectSettings


def choose_protocol(settings: CollectSettings, saved: Policy | None) -> Protocol:
    """The keys that were given, over the saved policy's protocol or else the default one."""
    given = {key: value for key, value in settings.protocol.items() if value is not None}
    if saved is None:
        if settings.game is None:
            raise UserError("game is required, as in game=pong")
        return Protocol.check({"game": settings.game, **given}, prefix="protocol.")
    protocol = Protocol.check(saved.protocol.model_dump() | given, prefix="protocol.")
    if settings.game not in (None, protocol.game):
        raise UserError(f"that policy plays {protocol.game}, not {settings.game}; leave game out")
    if protocol.full_action_space != saved.protocol.full_action_space:
        raise UserError("that policy has another action set; leave protocol.full_action_space out")
    return protocol


def learning_policy(
    settings: CollectSettings, protocol: Protocol, num_actions: int, saved: Policy | None
) -> Policy:
    algorithm = build_algorithm(settings)
    network = algorithm.build_network(settings.architecture, num_actions)
    if saved is None:
        return Policy(
            network, algorithm, settings.architecture, protocol, num_actions, settings.gamma
        )
    if type(network) is not type(saved.network):
        raise UserError(f"{settings.start_from} has another kind of network; add that run's algo")
    network.load_state_dict(saved.network.state_dict())
    return replace(
        saved, network=network, algorithm=algorithm, protocol=protocol, gamma=settings.gamma
    )


def with_architecture_of(saved: Policy, settings: CollectSettings) -> CollectSettings:
    """Going on from a run means keeping its network, so only a contrary request is a mistake."""
    usual = compose("collect", {"recipe": settings.recipe})
    theirs = saved.architecture.model_dump()
    for key, value in settings.architecture.model_dump(exclude={"observations"}).items():
        if value not in (usual[key], theirs[key]):
            raise UserError(f"{settings.start_from} has {key}={theirs[key]}; leave {key} out")
    return settings.model_copy(update=dict(saved.architecture))
