"""The learning of one run: offline, then online if asked for, with all that a resume needs."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from offline_dqn.agents.policy import Policy
from offline_dqn.errors import blaming
from offline_dqn.files import load_tensors, save_tensors
from offline_dqn.progress import every
from offline_dqn.runs.damage import advising
from offline_dqn.runs.folder import RunFolder, copy_whole
from offline_dqn.runs.policies import kept_policy
from offline_dqn.runs.tables import Row, read_rows, write_rows
from offline_dqn.training.held_out import held_out_metrics
from offline_dqn.training.learner import Learner, build_learner
from offline_dqn.training.online import OnlinePhase
from offline_dqn.training.plan import Plan


@dataclass
class Moment:
    """What a block of updates leaves to be done."""

    updates: int
    metrics: dict[str, float]
    """Empty between log points."""
    kept: bool
    """Whether this is an evaluation point, whose policy is now in the folder."""
    last_of_phase: bool


class Phases:
    learner: Learner
    policy: Policy

    def __init__(self, plan: Plan, device: torch.device) -> None:
        self._plan, self._folder, self._settings = plan, plan.folder, plan.settings
        self._device = device
        self._online: OnlinePhase | None = None
        self._metrics: list[Row] = []
        self._points: list[int] = []
        self._timed_updates, self._timed_seconds = 0, 0.0
        self._busy_since: float | None = None
        self._checkpoint_due = every(plan.settings.checkpoint_seconds)

        earlier, own = plan.earlier, _first_of(self._folder.checkpoint, self._folder.last_state)
        inherited = _first_of(earlier.last_state, earlier.checkpoint) if earlier else None
        if own is None and earlier and earlier.finished and not inherited:
            self._start_from_weights(earlier)
        else:
            self._build(self._settings.seed)
            if state := own or inherited:
                self._load(state)
        self._folder.forget_after(self.learner.updates if own else -1)
        if earlier and not own:
            self._inherit(earlier)

    @property
    def done(self) -> int:
        """Out of `Plan.total_updates`."""
        if self._online is None:
            return self.learner.updates
        share = min(self._online.steps / self._settings.online.steps, 1)
        offline = self._settings.updates
        return offline + int(share * (self._plan.total_updates - offline))

    @property
    def updates_per_second(self) -> float | None:
        return self._timed_updates / self._timed_seconds if self._timed_updates else None

    def learn(self) -> Iterator[Moment]:
        if self._online is None:
            yield from self._learn_offline()
        if self._settings.online.steps:
            yield from self._learn_online()
        self._keep_policy()
        self._write_metrics()

    def close(self) -> None:
        if self._online:
            self._online.close()

    def _learn_offline(self) -> Iterator[Moment]:
        learner, first, total = self.learner, self.learner.updates, self._settings.updates
        if first == total:
            if total not in self._points:
                yield self._moment({}, at_point=True, last=True)
            if not self._folder.last_state.exists():
                self._save(self._folder.last_state)
        while learner.updates < total:
            # The first block loads compiled code, and a GPU's next few are recorded.
            is_warm = learner.updates > first and (
                not learner.recordings or learner.recordings.checked
            )
            moment = self._advance(timed=is_warm)
            if moment.last_of_phase:
                self._save(self._folder.last_state)
                self._folder.checkpoint.unlink(missing_ok=True)
            elif self._checkpoint_due():
                self._save(self._folder.checkpoint)
            yield moment

    def _advance(self, timed: bool) -> Moment:
        before, total = self.learner.updates, self._settings.updates
        started = self._busy_since or time.perf_counter()
        self.learner.advance(total - before, before / total)
        now = self.learner.updates
        at_point = self._passes_point(before, now, total)
        metrics = self._read_metrics(before, at_point)
        ended = time.perf_counter()
        if timed:
            self._timed_updates += now - before
            self._timed_seconds += ended - started
        # A GPU works on between calls, and is given to other runs then.
        self._busy_since = ended if self.learner.stream and not at_point else None
        return self._moment(metrics, at_point, now == total)

    def _learn_online(self) -> Iterator[Moment]:
        online = self._online or self._go_online(self.learner.state_dict())
        total = self._settings.online.steps
        while not online.finished:
            steps, updates = online.steps, self.learner.updates
            online.step()
            at_point = online.finished or self._passes_point(steps, online.steps, total)
            learned = self.learner.updates > self._settings.updates  # not while the replay warms up
            metrics = self._read_metrics(updates, at_point)
            if learned and (metrics or at_point):
                metrics["online_steps"] = online.steps
                if online.recent_score is not None:
                    metrics["online_score"] = online.recent_score
            moment = self._moment(metrics, at_point and learned, online.finished)
            if self._checkpoint_due():
                self._save(self._folder.checkpoint)
            yield moment

    def _go_online(self, carried: dict[str, Any] | None) -> OnlinePhase:
        settings, logged = self._settings, self._plan.data
        self._online = OnlinePhase(
            self.policy, settings, settings.online, self._device, logged=logged, carried=carried
        )
        self.learner = self._online.learner
        return self._online

    def _passes_point(self, before: int, now: int, total: int) -> bool:
        points = self._settings.eval.points
        return now * points // total > before * points // total

    def _read_metrics(self, before: int, at_point: bool) -> dict[str, float]:
        interval = self._settings.log.every_updates
        due = at_point or self.learner.updates // interval > before // interval
        return self.learner.read_metrics() if due else {}

    def _moment(self, metrics: dict[str, float], at_point: bool, last: bool) -> Moment:
        updates = self.learner.updates
        if at_point:
            if held_out := self._plan.held_out:
                metrics |= held_out_metrics(self.learner, self.policy, held_out, self._settings)
            self._points.append(updates)
            self._keep_policy()
        if metrics:
            self._metrics.append({"updates": updates, **metrics})
        return Moment(updates, metrics, at_point, last)

    def _keep_policy(self) -> None:
        """Keep the newest, and drop those of earlier checkpoints that nobody has scored."""
        folder, now = self._folder, self.learner.updates
        folder.checkpoints.mkdir(exist_ok=True)
        if not folder.kept_at(now).exists():
            self.policy.save(folder.kept_at(now))
        scored = {row["updates"] for row in folder.read_episodes() + read_rows(folder.estimates)}
        for updates, path in folder.kept_policies().items():
            if updates not in {now, *self._points, *scored}:
                path.unlink()

    def _save(self, path: Path) -> None:
        self.learner.check_finite()
        timing = (self._timed_updates, self._timed_seconds)
        state: dict[str, Any] = {"metrics": self._metrics, "points": self._points, "timing": timing}
        state["online" if self._online else "learner"] = (self._online or self.learner).state_dict()
        save_tensors(path, state)
        self._keep_policy()
        self._write_metrics()

    def _write_metrics(self) -> None:
        if self._metrics:
            write_rows(self._folder.metrics, self._metrics)

    def _build(self, seed: int) -> None:
        plan, settings = self._plan, self._settings.model_copy(update={"seed": seed})
        self.learner = build_learner(plan.algorithm, plan.data, settings, self._device)
        self.policy = Policy.trained_on(plan.data, self.learner.network, plan.algorithm, settings)

    def _load(self, path: Path) -> None:
        finished = RunFolder(path.parent).finished
        then = "goes on from its weights alone" if finished else "learns that part again"
        with advising(f"delete it and repeat the command, which {then}"), blaming(path):
            state = load_tensors(path)
            if "online" in state:
                self._go_online(None).load_state_dict(state["online"])
            else:
                self.learner.load_state_dict(state["learner"])
            if "history" in state:  # format 1
                state |= {"metrics": state["history"][0], "points": [], "timing": (0, 0.0)}
            self._metrics, self._points = state["metrics"], state["points"]
            self._timed_updates, self._timed_seconds = state["timing"]

    def _start_from_weights(self, earlier: RunFolder) -> None:
        updates = earlier.record["settings"]["updates"]
        # Under the run's own seed, it would draw the batches of its beginning again.
        self._build(int(np.random.default_rng([self._settings.seed, updates]).integers(2**63)))
        saved = self._plan.load(kept_policy(earlier, updates))
        self.learner.network.load_state_dict(saved.network.state_dict())
        self.learner.target.follow()
        self.learner.updates = updates
        self._metrics, self._points = read_rows(earlier.metrics), [updates]

    def _inherit(self, earlier: RunFolder) -> None:
        """The earlier run's curve is the beginning of this one's."""
        folder, now = self._folder, self.learner.updates
        folder.checkpoints.mkdir(exist_ok=True)
        for updates, path in earlier.kept_policies().items():
            if updates <= now:
                copy_whole(path, folder.kept_at(updates))
        if episodes := [row for row in earlier.read_episodes() if row["updates"] <= now]:
            folder.add_episodes(episodes)


def _first_of(*states: Path) -> Path | None:
    return next((path for path in states if path.exists()), None)
