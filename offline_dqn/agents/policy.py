"""A trained network that plays, and the file it is kept in."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from offline_dqn.agents.algorithm import Algorithm
from offline_dqn.agents.modes import evaluating
from offline_dqn.agents.networks import Decision, Network, QNetwork
from offline_dqn.agents.own_code import load_class, source_of
from offline_dqn.agents.registry import BUILT_IN, from_data, is_ours
from offline_dqn.data.selection import Selection
from offline_dqn.envs.cartridge import FULL_ACTION_COUNT
from offline_dqn.envs.games import game_id
from offline_dqn.envs.protocol import AnyEnvironment, Protocol, environment_from
from offline_dqn.errors import UserError, blaming, unknown
from offline_dqn.files import load_tensors, save_tensors
from offline_dqn.settings import NETWORKS, Architecture, Learning

POLICY_FORMAT = 2


@dataclass(frozen=True)
class Policy:
    network: Network
    algorithm: Algorithm
    architecture: Architecture
    protocol: AnyEnvironment
    """The environment that it plays; of several games, the first until `for_game` picks one."""
    num_actions: int
    gamma: float
    games: Sequence[AnyEnvironment] = ()
    """All that it learned, if there are several. Its network then has ALE's 18 actions."""
    chosen: bool = False
    unscorable: Mapping[str, str] = field(default_factory=dict)
    """By game, why its data is unlike today's emulator."""

    @classmethod
    def trained_on(
        cls, data: Selection, network: Network, algorithm: Algorithm, settings: Learning
    ) -> Self:
        games = data.environments
        headers = [dataset.header for dataset in data.datasets]
        reasons = [(h.protocol.name, h.provenance.get("cannot_score")) for h in headers]
        return cls(
            network,
            algorithm,
            settings.architecture,
            protocol=games[0],
            num_actions=data.num_actions,
            gamma=settings.gamma,
            games=games if len(games) > 1 else (),
            unscorable={game: reason for game, reason in reasons if reason},
        )

    @property
    def environments(self) -> list[AnyEnvironment]:
        return list(self.games) if self.games and not self.chosen else [self.protocol]

    @property
    def cannot_score(self) -> str | None:
        """Why a score would be wrong or impossible here."""
        reasons = (self.unscorable.get(each.name) or each.cannot_play for each in self.environments)
        return next(filter(None, reasons), None)

    def for_game(self, name: str) -> Self:
        """The policy for one of its games, whose actions and Q-values are that game's own."""
        known = {game.name: game for game in self.games or [self.protocol]}
        if name not in known and isinstance(self.protocol, Protocol):
            name = game_id(name)
        if name not in known:
            raise unknown("game for this policy", name, known)
        if not self.games:
            return self
        chosen = replace(self, protocol=known[name], chosen=True)
        return replace(chosen, num_actions=len(chosen.own_actions or ()))

    def aiming_at(self, target_return: float | None) -> Self:
        """The same network, asked for another score. None changes nothing."""
        if target_return is None:
            return self
        if "target_return" not in type(self.algorithm).model_fields:
            raise UserError("only a Decision Transformer has a target_return; leave that key out")
        aimed = self.algorithm.check(dict(self.algorithm) | {"target_return": target_return})
        return replace(self, algorithm=aimed)

    @property
    def own_actions(self) -> list[int] | None:
        """Where its game's actions are among the network's. None if they are all of them."""
        if self.games and not self.chosen:
            names = ", ".join(game.name for game in self.games)
            raise UserError(f"this policy plays {names}; choose one with policy.for_game(NAME)")
        if self.games and isinstance(self.protocol, Protocol):
            return list(self.protocol.legal_actions)
        return None

    @property
    def task(self) -> int:
        return [game.name for game in self.games or [self.protocol]].index(self.protocol.name)

    def actor(self, count: int) -> "Actor":
        return Actor(self, count)

    def decide(self, stacks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The greedy actions (B,), and Q-values (B, actions) that are NaN if it learns none."""
        with self.evaluating():
            return self.choices(self.decision(self.as_input(stacks)))

    def __call__(self, observation: np.ndarray) -> int | np.ndarray:
        """The greedy action for one observation, or the actions for a batch of them."""
        given = np.asarray(observation)
        if given.ndim == len(self.architecture.observations.shape):
            return int(self.decide(given[None])[0][0])
        return self.decide(given)[0]

    def decision(self, observations: Tensor) -> Decision:
        """In the network's own actions, among which only the game's are preferred."""
        if (own := self.own_actions) is None:
            return self.network.decide(observations)
        legal = torch.tensor(
            [action in own for action in range(FULL_ACTION_COUNT)], device=self.device
        )
        return self.network.decide_among(observations, legal)

    def choices(self, decision: Decision) -> tuple[np.ndarray, np.ndarray]:
        own = self.own_actions or slice(None)
        preferences, q_values = decision
        if q_values is None:
            q_values = torch.full_like(preferences, torch.nan)
        return preferences[:, own].argmax(1).cpu().numpy(), q_values[:, own].cpu().numpy()

    def as_input(self, batch: np.ndarray) -> Tensor:
        wanted = self.architecture.observations
        is_float = wanted.dtype == "float32" and batch.dtype.kind in "fiub"
        if batch.shape[1:] != wanted.shape or not (is_float or batch.dtype == wanted.dtype):
            kind = "stacks" if wanted.stack > 1 else "observations"
            raise UserError(
                f"this policy needs {wanted.dtype} {kind} of shape {wanted.shape}, not "
                f"{batch.dtype} {batch.shape[1:]}; offline_dqn.make_env gives those"
            )
        return torch.tensor(np.ascontiguousarray(batch, wanted.dtype), device=self.device)

    def evaluating(self) -> AbstractContextManager[None]:
        return evaluating(self.network)

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @property
    def weights_sha256(self) -> str:
        digest = hashlib.sha256()
        for name, tensor in sorted(self.network.state_dict().items()):
            raw = tensor.cpu().flatten().contiguous().view(torch.uint8)  # NumPy has no bfloat16
            digest.update(name.encode() + raw.numpy().tobytes())
        return digest.hexdigest()

    def save(self, path: Path) -> None:
        kind, architecture = type(self.algorithm), self.architecture
        built_in = kind in BUILT_IN.values()
        acts_as_ours = is_ours(kind.build_network) and is_ours(kind.build_history)
        content = {
            "format_version": POLICY_FORMAT,
            "algorithm": kind.__name__.lower() if built_in else kind.__name__,
            "built_in": built_in,
            "plain_network": type(self.network) is QNetwork and acts_as_ours,
            "algorithm_settings": self.algorithm.model_dump(mode="json"),
            "from_data": {name: getattr(self.algorithm, name) for name in sorted(from_data(kind))},
            "architecture": architecture.model_dump() | {"network": architecture.network_name},
            "protocol": self.protocol.identity(),
            "games": [game.identity() for game in self.games],
            "num_actions": FULL_ACTION_COUNT if self.games else self.num_actions,
            "gamma": self.gamma,
            "unscorable": dict(self.unscorable),
            "weights": {name: tensor.cpu() for name, tensor in self.network.state_dict().items()},
        }
        save_tensors(path, content)


class Actor:
    """A policy at play in `count` lanes, with whatever it remembers of each lane's episode."""

    def __init__(self, policy: Policy, count: int) -> None:
        self._policy = policy
        self._history = policy.algorithm.build_history(policy.network, count, policy.task)
        ours = is_ours(type(policy.algorithm)) and not policy.architecture.has_own_network
        self.stateless = self._history is None and ours
        """Whether an observation always gets the same action. A user's code may draw at random."""

    def __call__(
        self,
        observations: np.ndarray,
        last_rewards: np.ndarray,
        last_actions: np.ndarray,
        lanes: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `Policy.decide`, with a row for each of `lanes`, or for all.

        `last_actions` are those really taken, and -1 where an episode begins. Rewards are raw.
        """
        policy, observations = self._policy, np.asarray(observations)
        if self._history is None:
            return policy.decide(observations)
        actions = np.asarray(last_actions)
        if own := policy.own_actions:
            actions = np.where(actions < 0, -1, np.take(own, actions))
        rewards = torch.tensor(np.asarray(last_rewards, np.float32), device=policy.device)
        rows = np.arange(len(actions)) if lanes is None else lanes
        taken, rows_ = torch.tensor(np.stack([actions, rows]), device=policy.device).long()
        with policy.evaluating():
            inputs = policy.as_input(observations)
            return policy.choices(self._history.decide(inputs, rewards, taken, rows_))

    def state_dict(self) -> dict[str, Tensor]:
        return dict(self._history.state) if self._history else {}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        for name, tensor in self.state_dict().items():
            tensor.copy_(state[name])


def read_policy(
    path: Path,
    device: str | torch.device = "cpu",
    algorithm: type[Algorithm] | str | None = None,
    network: type[nn.Module] | str | None = None,
) -> Policy:
    """No code is run but that of `algorithm` and `network`: a user's class, or `FILE.py:Class`."""
    if isinstance(algorithm, str):
        algorithm = load_class(algorithm, Algorithm, "algorithm")
    source = source_of(network) if isinstance(network, type) else network
    if source is not None and source not in NETWORKS:  # its mistakes are not the policy's
        load_class(source, nn.Module, "network")
    with blaming(path):
        content = load_tensors(path)
        if not isinstance(content, dict) or not {"format_version", "weights"} <= content.keys():
            raise UserError(f"{path} is not a policy saved by offline_dqn")
        if content["format_version"] > POLICY_FORMAT:
            raise UserError(f"{path} was saved by a newer version; upgrade offline_dqn")
        owner = _algorithm(content, algorithm)
        source = _network(content["architecture"]["network"], source)
        architecture = Architecture.check(content["architecture"] | {"network": source})
        with torch.random.fork_rng(devices=[]):
            built = owner.build_network(architecture, content["num_actions"])
        try:
            built.load_state_dict(content["weights"])
        except RuntimeError as error:
            if not (algorithm or content["built_in"]):  # format 1 called any QNetwork plain
                raise _needs_algorithm(content["algorithm"]) from None
            if not (algorithm or network):
                raise
            cause = " ".join(str(error).split()[:60])
            raise UserError(f"it was trained with other code than you passed: {cause}") from None
        return Policy(
            built.to(device),
            owner,
            architecture,
            protocol=environment_from(content["protocol"]),
            num_actions=content["num_actions"],
            gamma=content["gamma"],
            games=tuple(map(environment_from, content.get("games", ()))),
            unscorable=content.get("unscorable", {}),
        )


def _algorithm(content: dict[str, Any], given: type[Algorithm] | None) -> Algorithm:
    name = content["algorithm"]
    kind = BUILT_IN[name] if content["built_in"] else given
    if given and content["built_in"] and not is_ours(given):
        raise UserError(f"it was trained by algo={name}; leave algorithm out")
    if kind is None and not content["plain_network"]:
        raise _needs_algorithm(name)
    values = content["algorithm_settings"] | content.get("from_data", {})
    return kind.check(values) if kind else Algorithm()


def _needs_algorithm(name: str) -> UserError:
    return UserError(
        f"it needs the network of {name}; pass that class as algorithm "
        f"(on the command line: algorithm=FILE.py:{name})"
    )


def _network(saved: str, source: str | None) -> str:
    """What builds the encoder: a name of ours from the file, or else only what the user gave."""
    if saved in NETWORKS:
        if source not in (None, saved):
            raise UserError(f"it was trained with network={saved}; leave network out")
        return saved
    name = saved.rpartition(":")[2]
    if source is None or source.rpartition(":")[2] != name:
        raise UserError(
            f"it needs your encoder {name}; pass that class as network "
            f"(on the command line: network=FILE.py:{name})"
        )
    return source
