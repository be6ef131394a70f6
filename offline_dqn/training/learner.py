"""The one learner: sample, compute an algorithm's loss, step, and move the target network."""

import copy
from functools import partial
from typing import Any

import torch

from offline_dqn.agents.algorithm import Algorithm, Loss
from offline_dqn.agents.encoders import is_screen
from offline_dqn.agents.networks import Network
from offline_dqn.agents.noise import noisy_layers
from offline_dqn.agents.optimizers import load_optimizer_state
from offline_dqn.agents.target import Target
from offline_dqn.data.row_choice import RowChoice, UniformRows, WeightedRows
from offline_dqn.data.sampler import Batch, Sampler
from offline_dqn.data.selection import Selection
from offline_dqn.errors import DivergedError
from offline_dqn.fast import accelerate, q_learning
from offline_dqn.fast.adam import accelerate_optimizer
from offline_dqn.fast.block_target import BLOCK_SAMPLES, BlockTarget, parts_of
from offline_dqn.fast.cuda_graphs import Recordings, on_stream, stream_for
from offline_dqn.fast.stand_ins import StandIns
from offline_dqn.settings import Learning
from offline_dqn.training.hardware import choose_precision, flushing_denormals
from offline_dqn.training.metrics import Averages, detached, joined, loss_metrics
from offline_dqn.training.randomness import Randomness


class Learner:
    def __init__(
        self,
        algorithm: Algorithm,
        network: Network,
        sampler: Sampler,
        rows: RowChoice,
        settings: Learning,
        randomness: Randomness | None = None,
    ) -> None:
        device = sampler.device
        self.algorithm, self.sampler = algorithm, sampler
        self.network = accelerate(network) if settings.fast_paths else network
        in_blocks = settings.fast_paths and not noisy_layers(network)  # noise is for one batch
        self.target = (BlockTarget if in_blocks else Target)(network)
        self.optimizer = algorithm.build_optimizer(network, settings.optimizer)
        if settings.fast_paths:
            accelerate_optimizer(self.optimizer)
        self.precision = choose_precision(settings, device)
        self.randomness = randomness or Randomness(settings.seed, device)
        self.updates = 0
        self._rows, self._settings = rows, settings
        self._priorities = rows if isinstance(rows, WeightedRows) and rows.exponent else None
        self._averages = Averages(device)
        self._importance = torch.ones((), device=device)
        self._even = torch.ones(settings.batch_size, device=device)
        self._by_hand = q_learning.suits(algorithm, network, self.optimizer, settings)
        self._base_rates = [group["lr"] * 1 for group in self.optimizer.param_groups]
        self._stand_ins = StandIns()
        if self.precision == "bfloat16":
            self._stand_ins.use_bfloat16(network, self.target.network)
        if settings.compile:
            self._stand_ins.compile(network, self.target.network)
        self._online = any(memory.is_ring for memory in sampler.memories)
        self.stream = self._choose_stream(device) if device.type == "cuda" else None
        self._decodes_blocks = settings.fast_paths and device.type != "cpu"
        self._batches: list[Batch] = []
        self._unfinished: dict[str, Any] | None = None  # a block that `limit` cut into

        # An optimiser with a plain number for its rate would have that number recorded for good.
        recordable = (
            settings.fast_paths
            and device.type == "cuda"
            and not any(memory.streams_from_host for memory in sampler.memories)
            and all(isinstance(rate, torch.Tensor) for rate in self._base_rates)
        )
        self.recordings = Recordings(self) if recordable else None

    def advance(self, limit: int, progress: float) -> int:
        """Do up to `limit` updates, `progress` of the way through the run, and return how many.

        The schedules move only at the start of a block.
        """
        with on_stream(self.stream), flushing_denormals():
            block = self._unfinished or self._begin_block(limit, progress)
            count = min(limit, block["left"])
            work = partial(self._work, count, block["size"])
            if self.recordings and count == block["size"]:
                self.recordings.run(count, work)
            else:
                with self.randomness.active():
                    work()
            block["left"] -= count
            self._unfinished = block if block["left"] else None
            self.updates += count
            target = self._settings.target
            if target.tau is None and self.updates % target.sync_updates == 0:
                self.target.follow()
        return count

    def read_metrics(self) -> dict[str, float]:
        """Averages since the last call. This is the only read from the device."""
        self.check_finite()
        return self._averages.read()

    def check_finite(self) -> None:
        sums = [weight.detach().sum() for weight in self.network.parameters()]
        if not (self._averages.is_finite("loss") and torch.stack(sums).isfinite().all()):
            raise DivergedError(
                f"training diverged: the loss or the weights are not finite by update "
                f"{self.updates:,}; try a lower optimizer.lr"
            )

    def state_dict(self) -> dict[str, Any]:
        """Its tensors are the live ones, as a module's are."""
        passes = self.target.passes if isinstance(self.target, BlockTarget) else {}
        return {
            "updates": self.updates,
            "network": self.network.state_dict(),
            "target": self.target.network.state_dict(),
            "optimizer": self.optimizer.state_dict()["state"],
            "averages": self._averages.state_dict(),
            "priorities": self._priorities.tensors() if self._priorities else [],
            "unfinished": copy.copy(self._unfinished),
            "passes": dict(passes) if self._unfinished else {},
            **self.randomness.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.updates = state["updates"]
        self.network.load_state_dict(state["network"])
        self.target.network.load_state_dict(state["target"])
        load_optimizer_state(self.optimizer, state["optimizer"])
        self._averages.load_state_dict(state["averages"])
        if self._priorities:
            self._priorities.load(state["priorities"])
        self._batches = []
        self._unfinished = None if self._online else copy.copy(state.get("unfinished"))
        if self._unfinished:
            self._reopen_block(self._unfinished, state["passes"])
        self.randomness.load_state_dict(state)
        if self.recordings:
            self.recordings.clear()

    def _choose_stream(self, device: torch.device) -> torch.cuda.Stream:
        """The caller's, unless it cannot be recorded: the default one, or one that also acts."""
        current = torch.cuda.current_stream(device)
        is_usable = not self._online and current != torch.cuda.default_stream(device)
        return current if is_usable else stream_for(self, device)

    def _begin_block(self, limit: int, progress: float) -> dict[str, Any]:
        target = self._settings.target
        size = max(1, BLOCK_SAMPLES // self._settings.batch_size)
        if target.tau is None:
            size = min(size, target.sync_updates - self.updates % target.sync_updates)
        if self._online:  # rows drawn now may be overwritten before the next call
            size = min(size, limit)
        self._schedule(progress)
        return {"size": size, "left": size, "progress": progress, **self.randomness.state_dict()}

    def _reopen_block(self, block: dict[str, Any], passes: dict[str, Any]) -> None:
        self._schedule(block["progress"])
        if self._draws_singly:
            return
        self.randomness.load_state_dict(block)
        with self.randomness.active(), self._stand_ins.active():
            self._batches = self._draw(block["size"])[-block["left"] :]
        if isinstance(self.target, BlockTarget):
            device = self.sampler.device
            self.target.passes = {name: each.to(device) for name, each in passes.items()}

    def _schedule(self, progress: float) -> None:
        start = self._settings.prioritized.importance_start
        self._importance.fill_(start + (1 - start) * progress)
        scale = 1 + (self._settings.optimizer.final_lr_fraction - 1) * progress
        for group, base in zip(self.optimizer.param_groups, self._base_rates, strict=True):
            if isinstance(base, torch.Tensor):
                torch.mul(base, scale, out=group["lr"])
            else:
                group["lr"] = base * scale

    @property
    def _draws_singly(self) -> bool:
        """Batches can be drawn together only while no update changes the odds or the targets."""
        return bool(self._priorities or self._settings.target.tau)

    def _draw(self, count: int) -> list[Batch]:
        block = self.sampler.batch(self._rows.draw(count * self._settings.batch_size))
        batches = block.split(self._settings.batch_size)
        if self._decodes_blocks:
            batches = parts_of(block, batches)
        if isinstance(self.target, BlockTarget):
            self.target.expect(block, list(batches))
        return batches

    def _work(self, count: int, block_size: int) -> None:
        losses, actions = [], []
        with self._stand_ins.active():
            for _ in range(count):
                self._batches = self._batches or self._draw(1 if self._draws_singly else block_size)
                batch = self._batches.pop(0)
                losses.append(self._update(batch))
                actions.append(batch.actions)
                if self._settings.target.tau:
                    self.target.follow(self._settings.target.tau)
        self._averages.add(loss_metrics(joined(losses), torch.cat(actions)), count)

    def _update(self, batch: Batch) -> Loss:
        importance = self._even
        if self._priorities:
            importance = self._priorities.importance(batch.rows, self._importance)
        parts = self.algorithm, self.network, self.target, self.optimizer
        loss = q_learning.update(*parts, batch, importance) if self._by_hand else None
        if loss is None:
            loss = self.algorithm.loss(self.network, self.target, batch)
            self.optimizer.zero_grad()
            (loss.per_sample * importance).mean().backward()
            self.optimizer.step()
            loss = detached(loss)
        if self._priorities:
            errors = loss.per_sample if loss.td_errors is None else loss.td_errors
            self._priorities.prioritise(batch.rows, errors)
        return loss


def build_learner(
    algorithm: Algorithm, data: Selection, settings: Learning, device: torch.device
) -> Learner:
    sampler = Sampler(
        [data.memory(device)], settings.steps_in_a_return, settings.gamma, settings.shift_pixels
    )
    usable = data.rows().to(device)
    rows: RowChoice = UniformRows(usable)
    if settings.prioritized.enabled:
        rows = WeightedRows(len(sampler), settings.prioritized.exponent, device)
        rows.admit_only(usable)
    randomness = Randomness(settings.seed, device)
    with randomness.active():
        network = algorithm.build_network(settings.architecture, data.num_actions)
    if not is_screen(settings.observations):
        network.fit_inputs(*map(torch.as_tensor, data.observation_statistics()))
    return Learner(algorithm, network.to(device), sampler, rows, settings, randomness)
