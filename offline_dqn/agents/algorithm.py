"""What the learner asks of an algorithm."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor

from offline_dqn.agents.networks import Decision, Network, QNetwork
from offline_dqn.agents.optimizers import build_optimizer
from offline_dqn.agents.target import Target
from offline_dqn.data.sampler import Batch
from offline_dqn.data.selection import Selection
from offline_dqn.errors import UserError
from offline_dqn.schema import Checked
from offline_dqn.settings import Architecture, Optimizer


class Loss(NamedTuple):
    per_sample: Tensor
    """(B,). The learner minimises its mean, weighted by importance under prioritised replay."""
    td_errors: Tensor | None = None
    """(B,). The samples' new priorities; without it, `per_sample` is."""
    q_values: Tensor | None = None
    """(B, actions). If given, the learner logs the logged action's value and its lead."""
    metrics: Mapping[str, Tensor] = MappingProxyType({})
    """Tensors of any shape, logged as averages."""

    def plus(self, name: str, term: Tensor, weight: float = 1.0) -> "Loss":
        """Add a weighted term, and log it under `name`."""
        return self._replace(
            per_sample=self.per_sample + weight * term, metrics={**self.metrics, name: term}
        )


class History:
    """What a policy remembers of the episodes that it is playing, one in each lane."""

    state: dict[str, Tensor]

    def decide(
        self, observations: Tensor, last_rewards: Tensor, last_actions: Tensor, lanes: Tensor
    ) -> Decision:
        """Each argument has a row for each of `lanes`. A last action of -1 begins an episode."""
        raise NotImplementedError


class Algorithm(Checked):
    """Its fields are its `algo.*` settings. All that it learns lives in its network."""

    version: ClassVar[int] = 1
    """Raised whenever the maths changes, so that older results are not reused. 0 in a preset."""
    scalar_only: ClassVar[str] = ""
    """If set, the reason why no other head will do."""
    offline_only: ClassVar[str] = ""
    """If set, the reason why it cannot learn while playing."""
    masks_actions: ClassVar[bool] = False
    """Whether its loss heeds `batch.legal`, without which it cannot learn several games."""

    def adapted_to(self, architecture: Architecture) -> Self:
        """This algorithm with its head-dependent defaults filled in."""
        if self.scalar_only and architecture.head != "scalar":
            raise UserError(
                f"head={architecture.head} will not do: {self.scalar_only}; set head=scalar"
            )
        return self

    def adapted_to_data(self, data: Selection) -> Self:
        """This algorithm with what it takes from the data, in fields that have `exclude=True`."""
        return self

    def unused_keys(self) -> set[str]:
        """The settings that have no effect on it. A subclass must say so again."""
        return set()

    def revisions(self, architecture: Architecture) -> dict[str, int]:
        """As `version`, for changes to the maths that only some settings meet."""
        return {}

    def build_history(self, network: Any, lanes: int, task: int) -> History | None:
        """For a policy that needs more than the latest observation."""
        return None

    def build_network(self, architecture: Architecture, num_actions: int) -> Network:
        return QNetwork(architecture, num_actions)

    def build_optimizer(self, network: Network, settings: Optimizer) -> torch.optim.Optimizer:
        return build_optimizer(network.parameters(), settings)

    def loss(self, network: Any, target: Target, batch: Batch) -> Loss:
        """One batch's loss. On a GPU it is recorded once, so it must not read tensors' values."""
        raise NotImplementedError
