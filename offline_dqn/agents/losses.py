"""Losses as pure functions of tensors. Each returns one value a sample."""

import torch
from torch import Tensor
from torch.nn import functional


def at_actions(values: Tensor, actions: Tensor) -> Tensor:
    """Each sample's entry for its action: (B, A, ...) to (B, ...)."""
    index = actions.view(-1, *[1] * (values.ndim - 1)).expand(-1, 1, *values.shape[2:])
    return values.gather(1, index).squeeze(1)


def only_legal(values: Tensor, legal: Tensor | None) -> Tensor:
    """(B, A) values in which no argmax or softmax picks an action that the row's game lacks."""
    return values if legal is None else values.masked_fill(~legal, torch.finfo(values.dtype).min)


def td_target(rewards: Tensor, discounts: Tensor, next_values: Tensor) -> Tensor:
    """The Bellman target of each of a sample's next values: (B,), (B,), (B, N) to (B, N)."""
    return torch.addcmul(rewards[:, None], discounts[:, None], next_values)


def squared(predictions: Tensor, targets: Tensor) -> Tensor:
    return functional.mse_loss(predictions, targets, reduction="none")


def huber(predictions: Tensor, targets: Tensor) -> Tensor:
    """Half the squared error up to 1, linear beyond (Mnih et al. 2015)."""
    return functional.huber_loss(predictions, targets, reduction="none")


def imitation(logits: Tensor, actions: Tensor) -> Tensor:
    """The negative log-likelihood of the logged action."""
    return functional.cross_entropy(logits, actions, reduction="none")


def conservative_penalty(q_values: Tensor, actions: Tensor) -> Tensor:
    """CQL(H) of Kumar et al. (2020): logsumexp of Q, less the Q of the logged action."""
    return imitation(q_values, actions)


def cross_entropy(logits: Tensor, probabilities: Tensor) -> Tensor:
    return -(probabilities * logits.log_softmax(-1)).sum(-1)


def categorical_projection(values: Tensor, probabilities: Tensor, atoms: Tensor) -> Tensor:
    """C51's target (Bellemare et al. 2017): each value's mass, shared by its two nearest atoms."""
    position = (values.clamp(atoms[0], atoms[-1]) - atoms[0]) / (atoms[1] - atoms[0])
    lower = position.nan_to_num().floor().clamp(max=len(atoms) - 2).long()
    upper_mass = probabilities * (position - lower)
    projected = torch.zeros_like(probabilities).scatter_add_(1, lower, probabilities - upper_mass)
    return projected.scatter_add_(1, lower + 1, upper_mass)


def gaussian_histogram(means: Tensor, edges: Tensor, sigma: float) -> Tensor:
    """HL-Gauss's target (Farebrother et al. 2024): a truncated Gaussian's mass in each bin."""
    cumulative = torch.special.ndtr((edges - means.clamp(edges[0], edges[-1])[:, None]) / sigma)
    return cumulative.diff(dim=1) / (cumulative[:, -1:] - cumulative[:, :1])


def expectile(errors: Tensor, level: float) -> Tensor:
    """IQL's asymmetric squared error (Kostrikov et al. 2022): positive errors weigh `level`."""
    return torch.where(errors > 0, level, 1 - level) * errors.square()


def feature_overlap(features: Tensor, next_features: Tensor) -> Tensor:
    """DR3's regulariser (Kumar et al. 2022), in Dopamine's form: the absolute dot product."""
    return (features * next_features).sum(1).abs()


def midpoints(count: int, like: Tensor) -> Tensor:
    """The middles of `count` equal parts of [0, 1]."""
    return (like.new_ones(count).cumsum(0) - 0.5) / count


def quantile_huber(quantiles: Tensor, targets: Tensor, levels: Tensor | None = None) -> Tensor:
    """QR-DQN's loss (Dabney et al. 2018), summed over `quantiles` and averaged over `targets`.

    The quantiles' `levels` are evenly spaced unless given.
    """
    levels = midpoints(quantiles.shape[1], quantiles) if levels is None else levels
    predicted, wanted = torch.broadcast_tensors(quantiles[:, :, None], targets.detach()[:, None])
    weights = torch.where(wanted < predicted, 1 - levels[..., None], levels[..., None])
    return (weights * huber(predicted, wanted)).mean(2).sum(1)
