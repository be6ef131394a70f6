"""Behaviour cloning in plain PyTorch: only the data and the evaluator are ours.

python examples/plain_pytorch.py [DATASET [UPDATES [EPISODES]]]
"""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, RandomSampler

from offline_dqn import evaluate_policy, load_dataset


class Cloner(nn.Module):
    def __init__(self, background: torch.Tensor, actions: int) -> None:
        super().__init__()
        self.register_buffer("background", background)
        self.layers = nn.Sequential(
            *(nn.Conv2d(4, 16, 8, stride=4), nn.ReLU(), nn.Conv2d(16, 32, 4, stride=2), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(32 * 9 * 9, 256), nn.ReLU(), nn.Linear(256, actions)),
        )

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.layers(observations.float().sub_(self.background).div_(16))


def main(name: str = "pong-quickstart", updates: int = 3000, episodes: int = 10) -> None:
    torch.manual_seed(0)
    dataset = load_dataset(name)
    training, validation = dataset.split(0.1)
    background = next(training.batches(512)).observations.float().mean(0)
    model = Cloner(background, training.num_actions)
    optimizer = torch.optim.Adam(model.parameters(), lr=5e-4, fused=True)

    transitions = training.transitions()
    order = RandomSampler(transitions, num_samples=32 * updates)
    for batch in DataLoader(transitions, batch_size=32, sampler=order):
        loss = nn.functional.cross_entropy(model(batch["observations"]), batch["actions"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    unseen = next(validation.batches(512))
    agreement = (model(unseen.observations).argmax(1) == unseen.actions).float().mean()
    print(f"takes the logged action in {agreement:.0%} of unseen steps")
    scores = evaluate_policy(model, dataset, episodes=episodes)
    print(f"scores {scores.mean():.1f} over {len(scores)} episodes")


if __name__ == "__main__":
    main(*sys.argv[1:2], *map(int, sys.argv[2:]))
