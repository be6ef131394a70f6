"""Averages that build up on the device and are read only at log points."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from offline_dqn.agents.algorithm import Loss
from offline_dqn.agents.losses import at_actions


def detached(loss: Loss) -> Loss:
    columns = (None if column is None else column.detach() for column in loss[:3])
    return Loss._make([*columns, {name: value.detach() for name, value in loss.metrics.items()}])


def joined(losses: list[Loss]) -> Loss:
    """Several batches' losses as one, since measuring them all costs no more than one does."""
    *columns, metrics = zip(*losses, strict=True)
    rows = (None if column[0] is None else torch.cat(column) for column in columns)
    flat = {name: torch.cat([each[name].flatten() for each in metrics]) for name in metrics[0]}
    return Loss._make([*rows, flat])


@torch.no_grad()
def loss_metrics(loss: Loss, actions: Tensor) -> dict[str, Tensor]:
    metrics = {"loss": loss.per_sample, **loss.metrics}
    if loss.td_errors is not None:
        metrics["td_error"] = loss.td_errors.abs()
    if loss.q_values is not None:
        logged = at_actions(loss.q_values, actions)
        legal = loss.q_values > torch.finfo(loss.q_values.dtype).min
        others = ((loss.q_values * legal).sum(1) - logged) / (legal.sum(1) - 1).clamp(min=1)
        metrics |= {"q_logged": logged, "q_other": others, "action_gap": logged - others}
    return metrics


class Averages:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._names: list[str] = []
        self._totals = torch.zeros(0)  # a sum for each name, then the count

    @torch.no_grad()
    def add(self, metrics: Mapping[str, Tensor], count: int = 1) -> None:
        """The metrics of `count` batches."""
        if not self._names:
            self._names = list(metrics)
            self._totals = torch.zeros(len(metrics) + 1, dtype=torch.float64, device=self._device)
        means = torch.stack([metrics[name].double().mean() for name in self._names])
        self._totals[:-1] += count * means
        self._totals[-1:] += count

    def is_finite(self, name: str) -> bool:
        return name not in self._names or bool(self._totals[self._names.index(name)].isfinite())

    def read(self) -> dict[str, float]:
        """The averages since the last read."""
        *sums, count = self._totals.tolist() or [0]
        self._totals.zero_()
        return {name: total / count for name, total in zip(self._names, sums, strict=True) if count}

    def state_dict(self) -> dict[str, Any]:
        return {"names": self._names, "totals": self._totals}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._names = list(state["names"])
        self._totals = state["totals"].to(self._device, copy=True)
