"""Discrete BCQ (Fujimoto et al. 2019): Double DQN among the actions that the log makes likely."""

import math
from typing import Self

from torch import Tensor

from offline_dqn.agents.algorithm import Loss
from offline_dqn.agents.dqn import DQN
from offline_dqn.agents.losses import imitation, only_legal
from offline_dqn.agents.networks import Decision, QNetwork
from offline_dqn.data.sampler import Batch
from offline_dqn.errors import UserError
from offline_dqn.settings import Architecture, NonNegative, Probability


class ConstrainedQNetwork(QNetwork):
    def __init__(self, architecture: Architecture, num_actions: int, threshold: float) -> None:
        super().__init__(architecture, num_actions)
        self.logits = self.layer(num_actions)
        self._log_threshold = math.log(threshold) if threshold else -math.inf

    def allowed(self, q_values: Tensor, features: Tensor, legal: Tensor | None = None) -> Tensor:
        """Rule out actions less likely than `threshold` times the likeliest."""
        logits = only_legal(self.logits(features), legal)
        likely = logits - logits.amax(1, keepdim=True) >= self._log_threshold
        return only_legal(only_legal(q_values, legal), likely)

    def decide(self, stacks: Tensor) -> Decision:
        return self.decide_among(stacks, None)

    def decide_among(self, stacks: Tensor, legal: Tensor | None) -> Decision:
        features = self.encoder(stacks)
        q_values = self.q_values(features)
        return Decision(self.allowed(q_values, features, legal), q_values)


class BCQ(DQN):
    double: bool = True
    threshold: Probability = 0.3
    logit_penalty: NonNegative = 0.01

    def adapted_to(self, architecture: Architecture) -> Self:
        if not self.double:
            raise UserError("algo=bcq is defined with a double target; set double=true")
        return super().adapted_to(architecture)

    def build_network(self, architecture: Architecture, num_actions: int) -> ConstrainedQNetwork:
        return ConstrainedQNetwork(architecture, num_actions, self.threshold)

    def next_actions(
        self, network: ConstrainedQNetwork, batch: Batch, next_q: Tensor, next_features: Tensor
    ) -> Tensor:
        return network.allowed(next_q, next_features, batch.legal).argmax(1)

    def extend(
        self, loss: Loss, network: ConstrainedQNetwork, batch: Batch, features: Tensor
    ) -> Loss:
        logits = network.logits(features)
        loss = loss.plus("imitation", imitation(only_legal(logits, batch.legal), batch.actions))
        return loss.plus("logit_size", logits.square().mean(1), self.logit_penalty)
