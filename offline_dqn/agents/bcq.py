"""Discrete BCQ (Fujimoto et al. 2019): Double DQN among the actions that the log makes likely."""

import math

import torch
from torch import Tensor, nn

from offline_dqn.agents.algorithm import Loss
from offline_dqn.agents.dqn import DQN
from offline_dqn.agents.losses import imitation
from offline_dqn.agents.networks import Decision, QNetwork
from offline_dqn.data.sampler import Batch
from offline_dqn.settings import Architecture, NonNegative, Probability


class ConstrainedQNetwork(QNetwork):
    def __init__(self, architecture: Architecture, num_actions: int, threshold: float) -> None:
        super().__init__(architecture, num_actions)
        self.logits = nn.Linear(self.encoder.width, num_actions)
        self._log_threshold = math.log(threshold) if threshold else -math.inf

    def allowed(self, q_values: Tensor, features: Tensor) -> Tensor:
        """Rule out actions less likely than `threshold` times the likeliest."""
        logits = self.logits(features)
        unlikely = logits - logits.amax(1, keepdim=True) < self._log_threshold
        return q_values.masked_fill(unlikely, torch.finfo(q_values.dtype).min)

    def decide(self, stacks: Tensor) -> Decision:
        features = self.encoder(stacks)
        q_values = self.q_values(features)
        return Decision(self.allowed(q_values, features), q_values)


class BCQ(DQN):
    double: bool = True
    threshold: Probability = 0.3
    logit_penalty: NonNegative = 0.01

    def build_network(self, architecture: Architecture, num_actions: int) -> ConstrainedQNetwork:
        return ConstrainedQNetwork(architecture, num_actions, self.threshold)

    def next_actions(
        self, network: ConstrainedQNetwork, batch: Batch, next_q: Tensor, next_features: Tensor
    ) -> Tensor:
        return network.allowed(next_q, next_features).argmax(1)

    def extend(
        self, loss: Loss, network: ConstrainedQNetwork, batch: Batch, features: Tensor
    ) -> Loss:
        logits = network.logits(features)
        loss = loss.plus("imitation", imitation(logits, batch.actions))
        return loss.plus("logit_size", logits.square().mean(1), self.logit_penalty)
