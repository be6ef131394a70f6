"""DQN (Mnih et al. 2015) over any head, with Double DQN and DR3 as switches."""

import torch
from torch import Tensor

from offline_dqn.agents.algorithm import Algorithm, Loss
from offline_dqn.agents.losses import at_actions, feature_overlap
from offline_dqn.agents.networks import QNetwork, Target
from offline_dqn.data.sampler import Batch


class DQN(Algorithm):
    double: bool = False
    dr3: float = 0.0

    def loss(self, network: QNetwork, target: Target, batch: Batch) -> Loss:
        return self.td_loss(network, target, batch, network.encoder(batch.observations))

    def td_loss(self, network: QNetwork, target: Target, batch: Batch, features: Tensor) -> Loss:
        head, outputs = network.head, network.outputs(features)
        next_outputs = judging = target.next_outputs(batch)
        next_features = None
        if self.double or self.dr3:
            with torch.set_grad_enabled(torch.is_grad_enabled() and self.dr3 > 0):
                next_features = network.encoder(batch.next_observations)
            if self.double:
                judging = network.outputs(next_features).detach()

        fitted, next_outputs, judging = head.for_update(outputs, next_outputs, judging)
        next_actions = self.next_actions(network, batch, head.q_values(judging), next_features)
        chosen, following = (
            at_actions(fitted, batch.actions),
            at_actions(next_outputs, next_actions),
        )
        td_loss = head.td_loss(chosen, following, batch.rewards, batch.discounts)
        td_targets = batch.rewards + batch.discounts * head.q_values(following)
        td_errors = td_targets - head.q_values(chosen.detach())
        loss = Loss(td_loss, td_errors, head.q_values(outputs), {"td_loss": td_loss})
        if self.dr3 and next_features is not None:
            loss = loss.plus("dr3", feature_overlap(features, next_features), self.dr3)
        return loss

    def next_actions(
        self, network: QNetwork, batch: Batch, next_q: Tensor, next_features: Tensor | None
    ) -> Tensor:
        """The actions to bootstrap from. Under `double`, `next_q` is the online network's."""
        return next_q.argmax(1)
