"""Scoring a run's kept policies. Each is played from its file, so training need not wait."""

import itertools
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, wait
from functools import cache
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any

import torch
from joblib.externals.loky import ProcessPoolExecutor

from offline_dqn.agents.own_code import source_of
from offline_dqn.agents.policy import Policy
from offline_dqn.agents.registry import code_identity, is_ours
from offline_dqn.data.selection import Selection
from offline_dqn.envs.games import normalized_score
from offline_dqn.progress import say
from offline_dqn.runs.folder import ESTIMATE_KEY, conditions_of, final_updates, read_json
from offline_dqn.runs.policies import PolicyFile, kept_policy
from offline_dqn.runs.tables import PLAYED, Row, known_mean, read_rows
from offline_dqn.training import hardware
from offline_dqn.training.evaluation import Match, episode_rows
from offline_dqn.training.plan import Plan
from offline_dqn.training.trackers import Track
from offline_dqn.training.value_estimation import estimate_value

WORTH_A_PROCESS_SECONDS = 5.0
"""A shorter run would be over before another process had imported torch. A GPU never waits."""
_IDLE_PLAYER_SECONDS = 120
_BEFORE_QUEUES_CLOSE = 20


class Scoring:
    """Brings a run's folder to hold what its `eval.*` keys ask for, reusing what is there."""

    def __init__(
        self,
        plan: Plan,
        device: torch.device,
        spare_cores: int,
        track: Track,
        announce: Callable[[str], None],
    ) -> None:
        self._plan, self._folder, self._asked = plan, plan.folder, plan.settings.eval
        self._device, self._spare_cores = device, spare_cores
        self._track, self._announce = track, announce
        self._has_players = spare_cores > 0 and not multiprocessing.current_process().daemon
        self._began = time.monotonic()
        self._playing: dict[Future[list[Row]], tuple[PolicyFile, Match]] = {}

    def ask(self, updates: int, last_of_phase: bool) -> None:
        """See to the policy kept at `updates`: on a spare core if there is one, or else now."""
        for match in self._matches(last_of_phase):
            if self._stored(updates, match):
                continue
            file = kept_policy(self._folder, updates)
            if (file, match) in self._playing.values():
                continue
            if self._in_background():
                task = (file, match, self._sources(), self._plan.record["code"])
                self._playing[_submit(self._spare_cores, *task)] = file, match
            else:
                self._play_here(file, match)

    def collect(self) -> None:
        """Store what the spare cores have finished."""
        for future in [future for future in self._playing if future.done()]:
            file, match = self._playing.pop(future)
            if future.exception() is None:
                self._store(future.result())
            else:  # such as an environment that only this process has registered
                say(f"training waits for evaluation, which failed apart: {future.exception()!r}")
                self._has_players = False
                self._play_here(file, match)

    def finish(self) -> Iterator[None]:
        """Yield until all is scored, never waiting for long."""
        chosen = self._chosen()
        for updates, last_of_phase in chosen.items():
            self.ask(updates, last_of_phase)
            yield
        if self._asked.fqe:
            for updates in chosen:
                self._estimate(updates)
                yield
        while self._playing:
            wait(self._playing, timeout=0.001)
            self.collect()
            yield

    def abandon(self, leaving: bool) -> None:
        """With `leaving`, the whole process is stopping, and should not wait for any player."""
        if self._playing and leaving:
            _players(self._spare_cores).shutdown(kill_workers=True)
            _players.cache_clear()
        for future in self._playing:
            future.cancel()

    def curve(self) -> dict[int, dict[str, float]]:
        """The means that belong in `metrics.csv`, by updates."""
        stored, chosen = self._folder.read_episodes(), self._chosen()
        kept, asked = {*self._folder.kept_policies(), *chosen}, conditions_of(dict(self._asked))
        played = {
            updates: [row for match in self._matches(last) for row in _of(stored, updates, match)]
            for updates, last in chosen.items()
        }
        for row in stored:  # where the policy is gone, its old episodes are all that there can be
            if row["updates"] not in kept and conditions_of(row) == asked:
                played.setdefault(row["updates"], []).append(row)
        return {updates: self._means(rows) for updates, rows in played.items()}

    def result(self, updates: int) -> dict[str, Any]:
        """The part of `result.json` that says how the policy kept at `updates` plays."""
        games = {}
        for match in self._matches(last_of_phase=True):
            scores = [row["score"] for row in self._stored(updates, match)]
            normalized = known_mean(normalized_score(match.game, score) for score in scores)
            games[match.game] = _scores(scores, normalized)
        overall = _scores(
            [score for game in games.values() for score in game["episode_scores"]],
            known_mean(game["normalized_score"] for game in games.values()),
        )
        several = {"games": games} if len(self._plan.record["tasks"]) > 1 else {}
        return overall | several | self._plan.scoring

    def _matches(self, last_of_phase: bool) -> list[Match]:
        asked, settings = self._asked, self._plan.settings
        seed, fast_paths = settings.seed, settings.fast_paths
        count = asked.episodes if last_of_phase else min(asked.episodes, asked.interim_episodes)
        return [
            Match(task["game"], count, seed, asked.epsilon, asked.target_return, fast_paths)
            for task in self._plan.record["tasks"]
            if count and not task["cannot_score"]
        ]

    def _chosen(self) -> dict[int, bool]:
        """Up to `eval.points` of each phase's kept policies, and whether each ends its phase."""
        kept, switch = list(self._folder.kept_policies()), self._plan.settings.updates
        if self._folder.finished:  # even if its file was left behind, so that this is noticed
            kept = sorted({*kept, final_updates(read_json(self._folder.result))})
        chosen = {}
        for phase in ([n for n in kept if n <= switch], [n for n in kept if n > switch]):
            points = min(self._asked.points, len(phase))
            for point in range(1, points + 1):
                chosen[phase[-(-point * len(phase) // points) - 1]] = point == points
        return chosen

    def _stored(self, updates: int, match: Match) -> list[Row]:
        return _of(self._folder.read_episodes(), updates, match)

    def _in_background(self) -> bool:
        is_young = time.monotonic() - self._began < WORTH_A_PROCESS_SECONDS
        if not self._has_players or (is_young and self._device.type == "cpu"):
            return False
        # Another process could load a class from the running script only by running it again.
        script = Path(getattr(sys.modules["__main__"], "__file__", "")).resolve()
        files = [Path(source.rpartition(":")[0]) for source in self._sources().values()]
        return all(file.is_file() and file.resolve() != script for file in files)

    def _sources(self) -> dict[str, str]:
        """Where another process finds the user's classes, also one that was given in Python."""
        sources, kind = self._plan.own_code, type(self._plan.algorithm)
        is_known = is_ours(kind) or "algorithm" in sources
        return sources if is_known else sources | {"algorithm": source_of(kind)}

    def _play_here(self, file: PolicyFile, match: Match) -> None:
        self._store(_play(self._plan.load(file), file, match, self._announce))

    def _store(self, rows: list[Row]) -> None:
        self._folder.add_episodes(rows)
        means = self._means(rows)
        self._track(rows[0]["updates"], means)
        self._announce(f"score {known_mean(row['score'] for row in rows):.1f}")

    def _means(self, rows: list[Row]) -> dict[str, float]:
        means = {}
        for game in dict.fromkeys(row["game"] for row in rows):
            suffix = f"/{game}" if len(self._plan.record["tasks"]) > 1 else ""
            for name in PLAYED:
                means[name + suffix] = known_mean(r.get(name) for r in rows if r["game"] == game)
        return {name: mean for name, mean in means.items() if mean is not None}

    def _estimate(self, updates: int) -> None:
        data, length, seed = self._plan.data, self._asked.fqe_updates, self._plan.settings.seed
        key = (updates, data.content_hash, length)
        for row in read_rows(self._folder.estimates):
            if tuple(map(row.get, ESTIMATE_KEY)) == key:
                return self._folder.add_estimate(row)  # again, as the one last asked for
        self._announce(f"fitted Q evaluation at {updates:,}")
        policy = self._plan.load(kept_policy(self._folder, updates), self._device)
        values = estimates(policy, data, length, self._device, seed, show_progress=False)
        self._folder.add_estimate(estimate_row(updates, data, length) | values)
        return self._track(updates, values)


def estimates(policy: Policy, *arguments: Any, **options: Any) -> dict[str, float]:
    """`estimate_value`'s results, under the names that they are printed and stored by."""
    values = estimate_value(policy, *arguments, **options)._asdict()
    return {f"fqe_value_{name}": value for name, value in values.items()}


def estimate_row(updates: int, data: Selection, length: int | None) -> Row:
    named = {"dataset": data.name, "dataset_hash": data.content_hash}
    return {"updates": updates, **named, "fqe_updates": length}


def _of(stored: list[Row], updates: int, match: Match) -> list[Row]:
    """The episodes of `match`, if all are there."""
    wanted = (updates, match.game, conditions_of(match._asdict()))
    by_seed = {
        row["emulator_seed"]: row
        for row in stored
        if (row["updates"], row["game"], conditions_of(row)) == wanted
    }
    seeds = match.emulator_seeds.tolist()
    return [by_seed[seed] for seed in seeds] if by_seed.keys() >= set(seeds) else []


def _scores(scores: list[float], normalized: float | None) -> dict[str, Any]:
    return {"score": known_mean(scores), "normalized_score": normalized, "episode_scores": scores}


def _play(
    policy: Policy, file: PolicyFile, match: Match, announce: Callable[[str], None]
) -> list[Row]:
    """On one thread of the CPU, so that the scores are the same wherever this runs."""
    ended = itertools.count(1)
    with hardware.configured(torch.device("cpu"), threads=1):
        played = match.play(policy, lambda: announce(f"evaluating {next(ended)}/{match.episodes}"))
    assert file.updates is not None
    return episode_rows(file.updates, match, played)


def _play_apart(
    file: PolicyFile, match: Match, own_code: dict[str, str], code: dict[str, Any]
) -> list[Row]:
    policy = file.load("cpu", own_code.get("algorithm"), own_code.get("network"))
    if own_code and code_identity(policy.algorithm, policy.architecture) != code:
        raise RuntimeError("its code was edited after the run began")
    return _play(policy, file, match, lambda _: None)


def _submit(count: int, *task: Any) -> Future[list[Row]]:
    try:
        return _players(count).submit(_play_apart, *task)
    except BrokenExecutor:  # a player was killed, as for want of memory
        _players.cache_clear()
        return _players(count).submit(_play_apart, *task)


@cache
def _players(count: int) -> ProcessPoolExecutor:
    """Shared by the runs of this process. Unlike Python's own pool, it never reruns the script."""
    pool = ProcessPoolExecutor(
        count, timeout=_IDLE_PLAYER_SECONDS, initializer=_serve, initargs=(os.getpid(),)
    )
    # A sweep's worker joins its children as it ends, before the pool's own exit hook would run.
    Finalize(None, pool.shutdown, exitpriority=_BEFORE_QUEUES_CLOSE)
    return pool


def _serve(parent: int) -> None:
    """Leave signals to the parent, which decides what becomes of the run, and end with it."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    if sys.platform != "win32":
        os.nice(10)  # training goes first

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
