"""The one learner: sample, compute an algorithm's loss, step, and move the target network."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from offline_dqn.agents.algorithm import Algorithm
from offline_dqn.agents.networks import Network
from offline_dqn.agents.target import Target
from offline_dqn.data.row_choice import RowChoice, UniformRows, WeightedRows
from offline_dqn.data.sampler import Batch, Sampler
from offline_dqn.data.selection import Selection
from offline_dqn.errors import DivergedError
from offline_dqn.fast.cuda_graphs import Graphed
from offline_dqn.settings import Learning
from offline_dqn.training.metrics import Averages, loss_metrics

BLOCK_SAMPLES = 256
"""Samples drawn, and passed through the target network, at once."""


class Learner:
    def __init__(
        self,
        algorithm: Algorithm,
        network: Network,
        sampler: Sampler,
        rows: RowChoice,
        settings: Learning,
    ) -> None:
        self.algorithm, self.network = algorithm, network
        self.target = Target(network)
        self.optimizer = algorithm.build_optimizer(network, settings.optimizer)
        self.updates = 0
        self.sampler, self._rows, self._settings = sampler, rows, settings
        self._priorities = rows if isinstance(rows, WeightedRows) and rows.exponent else None
        self._averages = Averages(sampler.device)
        self._importance = torch.ones((), device=sampler.device)
        self._base_rates = [group["lr"] * 1 for group in self.optimizer.param_groups]

        # An optimiser with a plain number for its rate would have that number recorded for good.
        self.uses_graphs = (
            sampler.device.type == "cuda"
            and not any(memory.streams_from_host for memory in sampler.memories)
            and all(isinstance(rate, torch.Tensor) for rate in self._base_rates)
        )
        self._graphs: dict[int, Callable[[], None]] = {}
        self._graphed_tiles = sampler.memories[0].tiles

    def advance(self, limit: int, progress: float) -> int:
        """Do up to `limit` updates, `progress` of the way through the run, and return how many."""
        target = self._settings.target
        count = min(limit, max(1, BLOCK_SAMPLES // self._settings.batch_size))
        if target.tau is None:
            count = min(count, target.sync_updates - self.updates % target.sync_updates)
        self._schedule(progress)
        self._run(count, partial(self._block, count))
        self.updates += count
        if target.tau is None and self.updates % target.sync_updates == 0:
            self._run(0, self.target.follow)
        return count

    def read_metrics(self) -> dict[str, float]:
        """Averages since the last call. This is the only read from the device."""
        metrics = self._averages.read()
        weights = torch.stack([weight.detach().sum() for weight in self.network.parameters()])
        if not (math.isfinite(metrics.get("loss", 0)) and weights.isfinite().all()):
            raise DivergedError(
                f"training diverged: the loss or the weights are not finite by update "
                f"{self.updates:,}; try a lower optimizer.lr"
            )
        return metrics

    def state_dict(self) -> dict[str, Any]:
        on_gpu = self.sampler.device.type == "cuda"
        return {
            "updates": self.updates,
            "network": self.network.state_dict(),
            "target": self.target.network.state_dict(),
            "optimizer": self.optimizer.state_dict()["state"],
            "averages": self._averages.state_dict(),
            "priorities": self._priorities.tensors() if self._priorities else [],
            "rng": torch.get_rng_state(),
            "cuda_rng": torch.cuda.get_rng_state() if on_gpu else None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.updates = state["updates"]
        self.network.load_state_dict(state["network"])
        self.target.network.load_state_dict(state["target"])
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state["optimizer"]})
        self._averages.load_state_dict(state["averages"])
        if self._priorities:
            self._priorities.load(state["priorities"])
        torch.set_rng_state(state["rng"])
        if self.sampler.device.type == "cuda" and state["cuda_rng"] is not None:
            torch.cuda.set_rng_state(state["cuda_rng"])
        self._graphs.clear()

    def _schedule(self, progress: float) -> None:
        start = self._settings.prioritized.importance_start
        self._importance.fill_(start + (1 - start) * progress)
        scale = 1 + (self._settings.optimizer.final_lr_fraction - 1) * progress
        for group, base in zip(self.optimizer.param_groups, self._base_rates, strict=True):
            if isinstance(base, torch.Tensor):
                torch.mul(base, scale, out=group["lr"])
            else:
                group["lr"] = base * scale

    def _run(self, key: int, work: Callable[[], None]) -> None:
        if not self.uses_graphs:
            return work()
        if self._graphed_tiles is not self.sampler.memories[0].tiles:  # the replay moved them
            self._graphed_tiles = self.sampler.memories[0].tiles
            self._graphs.clear()
        if key not in self._graphs:
            self._graphs[key] = Graphed(work)
        return self._graphs[key]()

    def _block(self, count: int) -> None:
        size, tau = self._settings.batch_size, self._settings.target.tau
        # Batches can be drawn together only while no update changes the odds or the targets.
        together = 1 if self._priorities or tau else count
        for _ in range(count // together):
            block = self.sampler.batch(self._rows.draw(together * size))
            for batch in self.target.split(block, size):
                self._update(batch)
            if tau:
                self.target.follow(tau)

    def _update(self, batch: Batch) -> None:
        loss = self.algorithm.loss(self.network, self.target, batch)
        weighted = loss.per_sample
        if self._priorities:
            weighted = weighted * self._priorities.importance(batch.rows, self._importance)
            errors = loss.per_sample if loss.td_errors is None else loss.td_errors
            self._priorities.prioritise(batch.rows, errors.detach())
        self.optimizer.zero_grad()
        weighted.mean().backward()
        self.optimizer.step()
        self._averages.add(loss_metrics(loss, batch.actions))


def build_learner(
    algorithm: Algorithm, data: Selection, settings: Learning, device: torch.device
) -> Learner:
    sampler = Sampler(data.memories(device), settings.n_step, settings.gamma, settings.shift_pixels)
    usable = data.rows().to(device)
    rows: RowChoice = UniformRows(usable)
    if settings.prioritized.enabled:
        rows = WeightedRows(sampler.first_rows[-1], settings.prioritized.exponent, device)
        rows.admit_only(usable)
    network = algorithm.build_network(settings.architecture, data.header.num_actions).to(device)
    return Learner(algorithm, network, sampler, rows, settings)
