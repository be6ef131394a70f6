"""Heads: what a network's N outputs for an action mean, and how they are fitted to a target."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from offline_dqn.agents import losses
from offline_dqn.settings import Architecture


class Head(nn.Module):
    size = 1
    """Outputs for each action."""
    default_alpha = 1.0
    """The weight of CQL's penalty that suits the scale of this head's loss."""
    keys: tuple[str, ...] = ()
    """The settings that it reads."""

    def outputs(self, features: Tensor, layers: Callable[[Tensor], Tensor]) -> Tensor:
        """(B, actions, N), by way of the network's last `layers`."""
        return layers(features)

    def q_values(self, outputs: Tensor) -> Tensor:
        """(..., N) to (...)."""
        return outputs.mean(-1)

    def for_update(self, *outputs: Tensor) -> tuple[Tensor, ...]:
        """The outputs of all passes in one update, as its TD term sees them."""
        return outputs

    def td_loss(
        self, chosen: Tensor, following: Tensor, rewards: Tensor, discounts: Tensor
    ) -> Tensor:
        """Fit the logged action's outputs (B, N) to the rewards and the next action's outputs."""
        raise NotImplementedError


class Scalar(Head):
    keys: tuple[str, ...] = ("loss",)

    def __init__(self, architecture: Architecture, width: int) -> None:
        super().__init__()
        self._distance = {"huber": losses.huber, "mse": losses.squared}[architecture.loss]

    def td_loss(
        self, chosen: Tensor, following: Tensor, rewards: Tensor, discounts: Tensor
    ) -> Tensor:
        return self._distance(chosen, losses.td_target(rewards, discounts, following))[:, 0]


class RandomMixture(Scalar):
    """REM (Agarwal et al. 2020): each update trains one random mixture of an ensemble."""

    keys = ("loss", "rem_members")

    def __init__(self, architecture: Architecture, width: int) -> None:
        super().__init__(architecture, width)
        self.size = architecture.rem_members

    def for_update(self, *outputs: Tensor) -> tuple[Tensor, ...]:
        draws = outputs[0].new_empty(self.size, 1).uniform_()
        mixture = draws / draws.sum()
        return tuple(members @ mixture for members in outputs)


class Quantiles(Head):
    default_alpha = 100.0  # 200 summed quantile losses are about 100 scalar ones
    keys = ("quantiles",)

    def __init__(self, architecture: Architecture, width: int) -> None:
        super().__init__()
        self.size = architecture.quantiles

    def td_loss(
        self, chosen: Tensor, following: Tensor, rewards: Tensor, discounts: Tensor
    ) -> Tensor:
        return losses.quantile_huber(chosen, losses.td_target(rewards, discounts, following))


class ImplicitQuantiles(Head):
    """IQN (Dabney et al. 2018): the features, times a level's embedding, give that quantile.

    Its outputs are N quantiles, then their N levels: random in training, else evenly spaced.
    """

    default_alpha = 32.0  # as for quantiles: half of the 64 that are summed
    keys = ("iqn_samples",)
    frequencies: Tensor

    def __init__(self, architecture: Architecture, width: int) -> None:
        super().__init__()
        self.samples = architecture.iqn_samples
        self.register_buffer("frequencies", torch.pi * torch.arange(1.0, 65), persistent=False)
        self.embedding = nn.Linear(len(self.frequencies), width)

    def outputs(self, features: Tensor, layers: Callable[[Tensor], Tensor]) -> Tensor:
        levels = losses.midpoints(self.samples, features)[None]
        if self.training:
            levels = features.new_empty(len(features), self.samples).uniform_()
        embedded = self.embedding((levels[..., None] * self.frequencies).cos()).relu()
        quantiles = layers((features[:, None] * embedded).flatten(0, 1))
        quantiles = quantiles[..., 0].unflatten(0, (-1, self.samples)).transpose(1, 2)
        return torch.cat([quantiles, levels[:, None].expand_as(quantiles)], 2)

    def q_values(self, outputs: Tensor) -> Tensor:
        return outputs[..., : self.samples].mean(-1)

    def td_loss(
        self, chosen: Tensor, following: Tensor, rewards: Tensor, discounts: Tensor
    ) -> Tensor:
        quantiles, levels = chosen.chunk(2, 1)
        targets = losses.td_target(rewards, discounts, following[:, : self.samples])
        return losses.quantile_huber(quantiles, targets, levels.detach())


class Categorical(Head):
    """C51: the outputs are logits of a distribution over evenly spaced returns."""

    keys = ("bins", "max_value")
    atoms: Tensor

    def __init__(self, architecture: Architecture, width: int) -> None:
        super().__init__()
        self.size, limit = architecture.bins, architecture.value_limit
        self.register_buffer("atoms", torch.linspace(-limit, limit, self.size), persistent=False)

    def q_values(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1) @ self.atoms

    def td_loss(
        self, chosen: Tensor, following: Tensor, rewards: Tensor, discounts: Tensor
    ) -> Tensor:
        moved = losses.td_target(rewards, discounts, self.atoms[None])
        target = losses.categorical_projection(moved, following.softmax(1), self.atoms)
        return losses.cross_entropy(chosen, target)


class GaussianHistogram(Categorical):
    """HL-Gauss: the scalar TD target, blurred over bins, is fitted by cross-entropy."""

    edges: Tensor

    def __init__(self, architecture: Architecture, width: int) -> None:
        super().__init__(architecture, width)
        limit = architecture.value_limit
        self.register_buffer(
            "edges", torch.linspace(-limit, limit, self.size + 1), persistent=False
        )
        self.atoms = (self.edges[1:] + self.edges[:-1]) / 2
        self._sigma = 0.75 * 2 * limit / self.size

    def td_loss(
        self, chosen: Tensor, following: Tensor, rewards: Tensor, discounts: Tensor
    ) -> Tensor:
        means = rewards + discounts * self.q_values(following)
        return losses.cross_entropy(
            chosen, losses.gaussian_histogram(means, self.edges, self._sigma)
        )


HEADS: dict[str, type[Scalar | Quantiles | ImplicitQuantiles | Categorical]] = {
    "scalar": Scalar,
    "quantile": Quantiles,
    "iqn": ImplicitQuantiles,
    "rem": RandomMixture,
    "c51": Categorical,
    "hl_gauss": GaussianHistogram,
}
