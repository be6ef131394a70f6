"""One offline run: learn from a fixed log, evaluate, and keep a folder that can be resumed."""

import time
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from filelock import FileLock

from offline_dqn.agents.policy import Policy
from offline_dqn.data.sampler import Sampler
from offline_dqn.envs.games import normalized_score
from offline_dqn.errors import UserError, blaming
from offline_dqn.files import save_tensors, write_json
from offline_dqn.progress import every, progress_bar
from offline_dqn.runs.folder import read_json
from offline_dqn.runs.tables import write_rows
from offline_dqn.training import hardware
from offline_dqn.training.evaluation import Evaluator
from offline_dqn.training.held_out import held_out_metrics
from offline_dqn.training.learner import build_learner
from offline_dqn.training.plan import Plan
from offline_dqn.training.trackers import trackers

_STATUS_SECONDS = 2.0


def train(plan: Plan, show_progress: bool = True) -> dict[str, Any]:
    """Do what is left of the run, and return its `result.json`."""
    folder, settings = plan.folder, plan.settings
    plan.create_folder()
    with FileLock(folder.lock):  # a second start of this run waits here, and finds it finished
        if not folder.finished:
            device = hardware.choose_device(settings)
            try:
                with hardware.torch_state(device, settings.seed, hardware.thread_count(settings)):
                    _Run(plan, device).finish(show_progress)
            except Exception as error:
                cause = str(error) if isinstance(error, UserError) else repr(error)
                folder.set_status("failed", folder.read_status()["updates"], cause)
                raise
    return read_json(folder.result)


class _Run:
    def __init__(self, plan: Plan, device: torch.device) -> None:
        self._plan, self._settings, self._device = plan, plan.settings, device
        settings, header = plan.settings, plan.data.header
        plan.folder.set_status("running", plan.folder.read_status()["updates"])
        self._learner = build_learner(plan.algorithm, plan.data, settings, device)
        self._policy = Policy(
            self._learner.network,
            plan.algorithm,
            settings.architecture,
            header.protocol,
            header.num_actions,
            settings.gamma,
        )
        self._evaluator: Evaluator | None = None
        self._metrics: list[dict[str, Any]] = []
        self._episodes: list[dict[str, Any]] = []
        self._timed_updates, self._timed_seconds = 0, 0.0
        if plan.folder.checkpoint.exists():
            with blaming(plan.folder.checkpoint):
                state = torch.load(plan.folder.checkpoint, map_location="cpu", weights_only=True)
                self._learner.load_state_dict(state["learner"])
                self._metrics, self._episodes = state["history"]

    def finish(self, show_progress: bool) -> None:
        plan, settings, start = self._plan, self._settings, self._learner.updates
        checkpoint_due = every(settings.checkpoint_seconds)
        status_due = every(_STATUS_SECONDS)
        label = f"{settings.algo['name']} seed {settings.seed}"
        bar = progress_bar(
            label, settings.updates, "updates", initial=start, disable=not show_progress
        )
        with bar, trackers(settings.log, plan.folder.path, plan.record, start) as track:
            for metrics in self._learn(bar.set_postfix_str):
                updates = self._learner.updates
                bar.update(updates - bar.n)
                if metrics:
                    self._metrics.append({"updates": updates, **metrics})
                    track(updates, metrics)
                if status_due():
                    plan.folder.set_status("running", updates)
                if checkpoint_due():
                    self._checkpoint()
        self._write_tables()
        self._policy.save(plan.folder.policy)
        plan.folder.set_status("finished", settings.updates)
        write_json(plan.folder.result, self._result())
        plan.folder.checkpoint.unlink(missing_ok=True)

    def _learn(self, announce: Callable[[str], None]) -> Iterator[dict[str, float]]:
        """Yield after each block of updates: the metrics at a log point, and otherwise nothing."""
        learner, first, total = self._learner, self._learner.updates, self._settings.updates
        log_every, points = self._settings.log.every_updates, self._settings.eval.points
        while learner.updates < total:
            before, started = learner.updates, time.perf_counter()
            learner.advance(total - before, before / total)
            now = learner.updates
            evaluating = now * points // total > before * points // total
            logging = evaluating or now // log_every > before // log_every
            metrics = learner.read_metrics() if logging else {}
            if before > first:  # the first block also loads compiled code
                self._timed_updates += now - before
                self._timed_seconds += time.perf_counter() - started
            if evaluating:
                metrics |= self._held_out() | self._play(announce)
            yield metrics

    def _held_out(self) -> dict[str, float]:
        if self._plan.held_out is None:
            return {}
        settings = self._settings
        sampler = Sampler(self._learner.sampler.memories, settings.n_step, settings.gamma)
        return held_out_metrics(self._learner, sampler, self._plan.held_out.rows())

    def _play(self, announce: Callable[[str], None]) -> dict[str, float]:
        wanted, updates = self._settings.eval, self._learner.updates
        count = wanted.episodes
        if updates < self._settings.updates:
            count = min(count, wanted.interim_episodes)
        if not count:
            return {}
        self._evaluator = self._evaluator or Evaluator(
            self._policy.protocol, self._settings.seed, wanted.epsilon, wanted.episodes
        )
        played = []
        for episode in self._evaluator.episodes(self._policy, count):
            played.append(episode)
            announce(f"evaluating {len(played)}/{count}")
        played.sort()
        for episode in played:
            self._episodes.append({"updates": updates, **episode._asdict()})
            del self._episodes[-1]["actions"]
        means = {
            name: _mean([getattr(episode, name) for episode in played])
            for name in ("score", "predicted_q", "earned_return")
        }
        announce(f"score {means['score']:.1f}")
        return {name: mean for name, mean in means.items() if mean is not None}

    def _checkpoint(self) -> None:
        state = {
            "learner": self._learner.state_dict(),
            "history": (self._metrics, self._episodes),
        }
        save_tensors(self._plan.folder.checkpoint, state)
        self._write_tables()

    def _write_tables(self) -> None:
        for path, rows in (
            (self._plan.folder.metrics, self._metrics),
            (self._plan.folder.episodes, self._episodes),
        ):
            if rows:
                write_rows(path, rows)

    def _result(self) -> dict[str, Any]:
        settings, record = self._settings, self._plan.record
        scores = [row["score"] for row in self._episodes if row["updates"] == settings.updates]
        score = _mean(scores)
        return {
            **{key: record[key] for key in ("run_id", "dataset", "dataset_hash", "game")},
            "algo": settings.algo["name"],
            "seed": settings.seed,
            "updates": settings.updates,
            "score": score,
            "normalized_score": _mean([normalized_score(record["game"], each) for each in scores]),
            "episode_scores": scores,
            "weights_sha256": self._policy.weights_sha256,
            "updates_per_second": self._timed_updates / self._timed_seconds
            if self._timed_updates
            else None,
            "machine": hardware.describe_machine(self._device),
            "version": version("offline_dqn"),
        }


def _mean(values: list[float]) -> float | None:
    known = [value for value in values if not np.isnan(value)]
    return float(np.mean(known)) if known else None
