"""Finding the policy that a user names: a run's, one of its checkpoints, or a dataset's agent."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

from offline_dqn.agents.algorithm import Algorithm
from offline_dqn.agents.policy import Policy, read_policy
from offline_dqn.errors import UserError
from offline_dqn.files import agent_path, user_path
from offline_dqn.runs.damage import advising
from offline_dqn.runs.folder import RunFolder, find_run
from offline_dqn.storage.cards import CATALOGUE, find_card
from offline_dqn.storage.dataset_file import DatasetFile


class PolicyFile(NamedTuple):
    path: Path
    run: RunFolder | None = None
    updates: int | None = None
    """How far `run` had come."""
    dataset: Path | None = None
    """The dataset that was named, if this is the agent beside it."""

    def load(
        self,
        device: str | torch.device = "cpu",
        algorithm: type[Algorithm] | str | None = None,
        network: type[nn.Module] | str | None = None,
    ) -> Policy:
        with advising(self._way_on()):
            policy = read_policy(self.path, device, algorithm, network)
        if self.dataset:
            played_by = DatasetFile(self.dataset).header.provenance.get("weights_sha256")
            if played_by != policy.weights_sha256:
                raise UserError(
                    f"{self.path} is not the agent that played {self.dataset}; "
                    "to load it all the same, name it in place of the dataset"
                )
        return policy

    def _way_on(self) -> str:
        if self.run is None:
            return "restore it from a copy"
        if self.path != self.run.policy:
            return "delete it, and the run's other checkpoints still serve"
        return f"delete {self.run.result} and repeat the train command, which makes it again"


def load_policy(
    source: str | Path,
    device: str | torch.device = "cpu",
    algorithm: type[Algorithm] | str | None = None,
    network: type[nn.Module] | str | None = None,
    checkpoint: int | None = None,
) -> Policy:
    """Load a run's newest policy, a policy file, or the agent of a dataset or catalogue entry.

    `checkpoint` chooses a run's policy by its number of updates. No file's code is run, so an
    encoder of your own, or an algorithm with its own network, is passed in: as its class, or as
    `FILE.py:Class`.
    """
    return find_policy(source, checkpoint).load(device, algorithm, network)


def find_policy(source: str | Path, checkpoint: int | None = None) -> PolicyFile:
    path = policy_path(source)
    if path.is_dir():
        return kept_policy(find_run(path), checkpoint)
    if checkpoint is not None:
        raise UserError(f"only a run folder has checkpoints, not {path}; leave checkpoint out")
    if agent_path(path).is_file():
        return PolicyFile(agent_path(path), dataset=path if path.is_file() else None)
    if not path.is_file():
        raise UserError(
            f"no policy at {path}; name a run folder, a *.agent.pt file or a catalogue entry"
        )
    if path.suffix == ".h5":
        raise UserError(f"{path} is a dataset, and has no {agent_path(path).name} beside it")
    for run in map(RunFolder, path.parents[:2]):
        if run.plan.exists():
            if path in (run.checkpoint, run.last_state):
                return kept_policy(run)
            for updates, kept in run.kept_policies().items():
                if kept == path:
                    return PolicyFile(path, run, updates)
    return PolicyFile(path)


def kept_policy(run: RunFolder, updates: int | None = None) -> PolicyFile:
    kept = run.kept_policies()
    if run.finished and not run.policy.exists() and updates not in kept:
        raise UserError(f"{run.policy} is missing; {PolicyFile(run.policy, run)._way_on()}")
    if not kept:
        raise UserError(f"{run.path} has no policy yet; repeat its train command to go on")
    updates = max(kept) if updates is None else updates
    if updates not in kept:
        raise UserError(
            f"{run.path} has no checkpoint at {updates} updates; it has {', '.join(map(str, kept))}"
        )
    return PolicyFile(kept[updates], run, updates)


def games_of(policy: Policy, game: str | None, only_one_for: str = "") -> list[str]:
    """The names of the policy's games, or of the one that the user chose in any usual spelling."""
    if game is not None:
        return [policy.for_game(game).protocol.name]
    names = [environment.name for environment in policy.environments]
    if only_one_for and len(names) > 1:
        raise UserError(f"{only_one_for} is of one game; choose it, as in game={names[0]}")
    return names


def policy_path(source: str | Path) -> Path:
    """The path itself or, where nothing is there, the agent of the catalogue entry so named."""
    path = user_path(source)
    card = None if path.exists() or agent_path(path).exists() else find_card(source)
    if card and not card.get("agent"):
        raise UserError(f"the catalogue keeps no agent for {source}")
    return CATALOGUE / card["agent"] if card else path
