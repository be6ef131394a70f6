"""The logging policy's value, from SARSA and Monte Carlo targets, with a network of its own."""

import torch
from torch import Tensor, nn

from offline_dqn.agents.algorithm import Algorithm, Loss
from offline_dqn.agents.losses import at_actions, squared
from offline_dqn.agents.networks import Decision, Network
from offline_dqn.agents.target import Target
from offline_dqn.data.sampler import Batch
from offline_dqn.settings import Architecture, Optimizer, Probability


class PooledPerceptron(Network):
    def __init__(self, num_actions: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.AvgPool2d(4),
            nn.Flatten(),
            nn.Linear(4 * 21 * 21, 128),
            nn.ReLU(),
            nn.Linear(128, num_actions),
        )

    def forward(self, stacks: Tensor) -> Tensor:
        return self.layers(stacks / 255)

    def decide(self, stacks: Tensor) -> Decision:
        q_values = self(stacks)
        return Decision(preferences=q_values, q_values=q_values)


class Sarsa(Algorithm):
    monte_carlo_share: Probability

    def build_network(self, architecture: Architecture, num_actions: int) -> Network:
        return PooledPerceptron(num_actions)

    def build_optimizer(self, network: Network, settings: Optimizer) -> torch.optim.Optimizer:
        return torch.optim.AdamW(network.parameters(), settings.lr, weight_decay=0.01)

    def loss(self, network: Network, target: Target, batch: Batch) -> Loss:
        q_values = network(batch.observations)
        chosen = at_actions(q_values, batch.actions)
        following = at_actions(target.next_outputs(batch), batch.next_actions)
        sarsa = batch.rewards + batch.discounts * following
        targets = torch.lerp(sarsa, batch.returns_to_go, self.monte_carlo_share)
        known = batch.has_next_action | (batch.discounts == 0)
        optimism = chosen - batch.returns_to_go
        return Loss(squared(chosen, targets) * known, None, q_values, {"optimism": optimism})
