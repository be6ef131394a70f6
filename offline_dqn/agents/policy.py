"""A trained network that plays, and the file it is kept in."""

import hashlib
import pickle
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from offline_dqn.agents.algorithm import Algorithm
from offline_dqn.agents.networks import Network, QNetwork
from offline_dqn.agents.registry import BUILT_IN, algorithm_class
from offline_dqn.envs.protocol import FRAME_SHAPE, STACK, Protocol
from offline_dqn.errors import UserError, blaming
from offline_dqn.files import agent_path, save_tensors
from offline_dqn.runs.folder import RunFolder
from offline_dqn.settings import Architecture
from offline_dqn.storage.cards import policy_path

POLICY_FORMAT = 1


@dataclass(frozen=True)
class Policy:
    network: Network
    algorithm: Algorithm
    architecture: Architecture
    protocol: Protocol
    num_actions: int
    gamma: float

    def decide(self, stacks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The greedy actions (B,), and Q-values (B, actions) that are NaN if it learns none."""
        if stacks.shape[1:] != (STACK, *FRAME_SHAPE) or stacks.dtype != np.uint8:
            raise UserError(
                f"a policy needs uint8 stacks of shape (4, 84, 84), not {stacks.dtype} "
                f"{stacks.shape[1:]}; offline_dqn.make_env gives those"
            )
        device = next(self.network.parameters()).device
        was_training = self.network.training
        with torch.no_grad():
            preferences, q_values = self.network.eval().decide(torch.tensor(stacks, device=device))
        self.network.train(was_training)
        if q_values is None:
            q_values = torch.full_like(preferences, torch.nan)
        return preferences.argmax(1).cpu().numpy(), q_values.cpu().numpy()

    def __call__(self, observation: np.ndarray) -> int | np.ndarray:
        """The greedy action for one stack (4, 84, 84), or the actions for a batch of them."""
        stacks = np.asarray(observation)
        return int(self.decide(stacks[None])[0][0]) if stacks.ndim == 3 else self.decide(stacks)[0]

    @property
    def weights_sha256(self) -> str:
        digest = hashlib.sha256()
        for name, tensor in sorted(self.network.state_dict().items()):
            digest.update(name.encode() + tensor.cpu().numpy().tobytes())
        return digest.hexdigest()

    def save(self, path: Path) -> None:
        names = {kind: name for name, kind in reversed(BUILT_IN.items())}
        kind = type(self.algorithm)
        content = {
            "format_version": POLICY_FORMAT,
            "algorithm": names.get(kind, kind.__name__),
            "built_in": kind in names,
            "plain_network": type(self.network) is QNetwork,
            "algorithm_settings": self.algorithm.model_dump(mode="json"),
            "architecture": self.architecture.model_dump(),
            "protocol": self.protocol.identity(),
            "num_actions": self.num_actions,
            "gamma": self.gamma,
            "weights": {name: tensor.cpu() for name, tensor in self.network.state_dict().items()},
        }
        save_tensors(path, content)


def load_policy(
    source: str | Path,
    device: str | torch.device = "cpu",
    algorithm: type[Algorithm] | str | None = None,
) -> Policy:
    """Load an agent file, a run folder's final policy or a catalogue entry's agent. No code is run.

    A user's algorithm that has a network of its own must be passed as `algorithm`: its class, or
    `FILE.py:Class`.
    """
    if isinstance(algorithm, str):
        algorithm = algorithm_class({"source": algorithm})
    path = _policy_file(policy_path(source))
    with blaming(path):
        try:
            content = torch.load(path, weights_only=True)
        except pickle.UnpicklingError:
            raise UserError(f"{path} is not a policy saved by offline_dqn") from None
        if content["format_version"] > POLICY_FORMAT:
            raise UserError(f"{path} was saved by a newer version; upgrade offline_dqn")
        kind = BUILT_IN[content["algorithm"]] if content["built_in"] else algorithm
        if kind is None and not content["plain_network"]:
            raise UserError(
                f"{path} needs the network of {content['algorithm']}; pass that class as algorithm "
                f"(on the command line: algorithm=FILE.py:{content['algorithm']})"
            )
        owner = kind.check(content["algorithm_settings"]) if kind else Algorithm()
        architecture = Architecture.check(content["architecture"])
        with torch.random.fork_rng(devices=[]):
            network = owner.build_network(architecture, content["num_actions"])
        network.load_state_dict(content["weights"])
        protocol = Protocol.check(content["protocol"])
    return Policy(
        network.to(device), owner, architecture, protocol, content["num_actions"], content["gamma"]
    )


def _policy_file(path: Path) -> Path:
    if path.is_dir():
        name = RunFolder(path).policy.name
        found = sorted(path.glob(name)) or sorted(path.glob(f"*/{name}"))
        if len(found) > 1:
            raise UserError(f"{path} holds {len(found)} runs; name one, such as {found[0].parent}")
        if not found:
            raise UserError(f"{path} holds no finished run")
        return found[0]
    if agent_path(path).is_file():
        return agent_path(path)
    if not path.is_file():
        raise UserError(
            f"no policy at {path}; name a run folder, a *.agent.pt file or a catalogue entry"
        )
    return path
