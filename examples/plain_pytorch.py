"""Behaviour cloning in plain PyTorch: only the data and the evaluator are ours.

python examples/plain_pytorch.py [DATASET [STEPS]]
"""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, RandomSampler

from offline_dqn import evaluate_policy, load_dataset


def main(name: str = "pong-quickstart", steps: int | str = 5000, episodes: int = 10) -> float:
    torch.manual_seed(0)
    dataset = load_dataset(name)
    training, validation = dataset.split(0.1)

    model = nn.Sequential(
        *(nn.Conv2d(4, 16, 8, stride=4), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 32, 4, stride=2), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * 9 * 9, 256), nn.ReLU()),
        nn.Linear(256, dataset.header.num_actions),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-4)

    transitions = training.transitions()
    order = RandomSampler(transitions, num_samples=32 * int(steps))
    for batch in DataLoader(transitions, batch_size=32, sampler=order):
        loss = nn.functional.cross_entropy(model(batch["observations"] / 255), batch["actions"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    model.eval()

    @torch.no_grad()
    def act(observations: torch.Tensor) -> torch.Tensor:
        return model(observations / 255).argmax(1)

    unseen = next(validation.batches(512))
    print(
        f"takes {(act(unseen.observations) == unseen.actions).float().mean():.0%} of unseen actions"
    )
    score = float(evaluate_policy(act, dataset, episodes=episodes).mean())
    print(f"scores {score:.1f} over {episodes} episodes")
    return score


if __name__ == "__main__":
    main(*sys.argv[1:3])
