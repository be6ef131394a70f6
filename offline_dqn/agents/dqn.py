"""DQN (Mnih et al. 2015) over any head, with Double DQN and DR3 as switches."""

from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from offline_dqn.agents.algorithm import Algorithm, Loss
from offline_dqn.agents.losses import at_actions, feature_overlap, only_legal
from offline_dqn.agents.networks import QNetwork
from offline_dqn.agents.target import Target
from offline_dqn.data.sampler import Batch
from offline_dqn.errors import UserError
from offline_dqn.settings import Architecture, NonNegative


class DQN(Algorithm):
    masks_actions: ClassVar[bool] = True
    double: bool = False
    dr3: NonNegative = 0.0

    def revisions(self, architecture: Architecture) -> dict[str, int]:
        return {"dr3": 2} if self.dr3 and architecture.network == "small" else {}

    def loss(self, network: QNetwork, target: Target, batch: Batch) -> Loss:
        head, next_features = network.head, None
        features = network.encoder(batch.observations)
        outputs, next_outputs = network.outputs(features), target.next_outputs(batch)
        choosing = next_outputs
        if self.double or self.dr3:
            with torch.set_grad_enabled(torch.is_grad_enabled() and self.dr3 > 0):
                next_features = network.encoder(batch.next_observations)
                if self.double:
                    choosing = network.outputs(next_features).detach()

        fitted, next_outputs, choosing = head.for_update(outputs, next_outputs, choosing)
        next_q = only_legal(head.q_values(choosing), batch.legal)
        next_actions = self.next_actions(network, batch, next_q, next_features)
        chosen = at_actions(fitted, batch.actions)
        following = at_actions(next_outputs, next_actions)
        td_loss = head.td_loss(chosen, following, batch.rewards, batch.discounts)
        td_targets = batch.rewards + batch.discounts * head.q_values(following)
        td_errors = td_targets - head.q_values(chosen.detach())
        q_values = only_legal(head.q_values(outputs), batch.legal)
        loss = Loss(td_loss, td_errors, q_values, {"td_loss": td_loss})
        if self.dr3 and next_features is not None:
            overlap = feature_overlap(features, next_features)
            # Layer norm makes the sum about 100 times that of the networks DR3 was tuned on.
            per_feature = 1 / features.shape[1] if network.has_layer_norm else 1
            loss = loss.plus("dr3", overlap * per_feature, self.dr3)
        return self.extend(loss, network, batch, features)

    def next_actions(
        self, network: Any, batch: Batch, next_q: Tensor, next_features: Any
    ) -> Tensor:
        """The actions to bootstrap from. Under `double`, `next_q` is the online network's."""
        return next_q.argmax(1)

    def extend(self, loss: Loss, network: Any, batch: Batch, features: Tensor) -> Loss:
        """Where a relative of DQN adds its own terms, from the same online pass."""
        return loss


class Preset(DQN):
    """DQN under a name that stands for one head. Its file in `conf/algo` sets the rest."""

    version: ClassVar[int] = 0
    only_head: ClassVar[str]

    def adapted_to(self, architecture: Architecture) -> Self:
        if architecture.head != self.only_head:
            name = type(self).__name__.lower()
            raise UserError(f"algo={name} means head={self.only_head}; for another, use algo=dqn")
        return self


class QRDQN(Preset):
    only_head: ClassVar[str] = "quantile"


class REM(Preset):
    only_head: ClassVar[str] = "rem"


class Rainbow(Preset):
    only_head: ClassVar[str] = "c51"
