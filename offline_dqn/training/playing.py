"""Emulators that play on and on, a stretch at a time, and can be brought back to where they were.

An emulator cannot be saved, but its seed and actions bring it back. To keep that way short, it gets
a new seed now and then, as an episode begins.
"""

import hashlib
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from offline_dqn.agents.policy import Actor
from offline_dqn.envs.emulator import Emulators, Step, collection_seeds
from offline_dqn.envs.protocol import AnyEnvironment
from offline_dqn.progress import progress_bar, say
from offline_dqn.storage.recorder import Stretch
from offline_dqn.training.acting import EpsilonGreedy

MOVES_PER_SEED = 16_384
"""At least. Seeding takes as long as about 300 steps."""
STRETCH_STEPS, STRETCH_MOVES = 256, 8
"""A stretch has at least both."""
RECENT_EPISODES = 20


class Player:
    """Counts transitions up to exactly `limit`. With no actor, it plays at random."""

    def __init__(
        self,
        environment: AnyEnvironment,
        actor: Actor | None,
        epsilon: Callable[[int], float],
        lanes: int,
        limit: int,
        seed: int,
        threads: int,
    ) -> None:
        self.steps = 0
        self._actor, self._epsilon, self._limit, self._seed = actor, epsilon, limit, seed
        self._emulators = Emulators(environment, lanes, threads)
        self._newest_frames = environment.observations.newest_frames
        self._seeds, self._seedings = collection_seeds(seed, lanes), 0
        self._generators = [np.random.default_rng(each) for each in self._seeds]
        self._chooser = EpsilonGreedy(actor, self._emulators.num_actions, self._generators)
        self._last: Step | None = None
        # The actions since the oldest seed in use, and after how many of them each seed was given.
        self._actions: list[bytes] = []
        self._seeded_at = np.zeros(lanes, np.int64)
        self._scores, self._scored = np.zeros(lanes), np.zeros(lanes, bool)
        self._recent_scores: deque[float] = deque(maxlen=RECENT_EPISODES)

    @property
    def finished(self) -> bool:
        return self.steps == self._limit

    @property
    def recent_score(self) -> float | None:
        """None until every emulator has ended an episode, since the first to end are the worst."""
        return float(np.mean(self._recent_scores)) if self._scored.all() else None

    def step(self) -> Stretch:
        moves: list[tuple[np.ndarray, ...]] = []
        length = max(STRETCH_STEPS / len(self._seeds), STRETCH_MOVES)
        while len(moves) < length and not self.finished:
            moves.append(self._move())
        return Stretch(*map(np.stack, zip(*moves, strict=True)))

    def state_dict(self) -> dict[str, Any]:
        actions = np.frombuffer(bytearray().join(self._actions), np.uint8)
        return {
            "steps": self.steps,
            "seeds": self._seeds.tolist(),
            "seedings": self._seedings,
            "seeded_at": self._seeded_at.tolist(),
            "actions": torch.tensor(actions.reshape(-1, len(self._seeds))),
            "generators": [generator.bit_generator.state for generator in self._generators],
            "actor": self._actor.state_dict() if self._actor else {},
            "scores": (self._scores.tolist(), self._scored.tolist(), list(self._recent_scores)),
            "observations_sha256": self._observations_sha256(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self._seedings = state["steps"], state["seedings"]
        self._seeds = np.array(state["seeds"], np.int32)
        self._seeded_at = np.array(state["seeded_at"])
        self._scores, self._scored = map(np.array, state["scores"][:2])
        self._recent_scores.extend(state["scores"][2])
        if state["observations_sha256"] and not self.finished:
            self._catch_up(state["actions"].numpy())
            if self._observations_sha256() != state["observations_sha256"]:
                say(
                    "the environment did not repeat its play, so the episodes that were under way "
                    "end here, and play goes on from new seeds"
                )
                self._last, self._seeds = None, self._new_seeds()
        if self._actor:
            self._actor.load_state_dict(state["actor"])
        for generator, saved in zip(self._generators, state["generators"], strict=True):
            generator.bit_generator.state = saved

    def _move(self) -> tuple[np.ndarray, ...]:
        if self._last is None:
            begins, actions = np.ones(len(self._seeds), bool), np.zeros(len(self._seeds), np.int64)
            step = self._start()
            self._seeded_at[:] = 0
        else:
            begins = self._last.game_over | self._last.time_limit
            actions = self._chooser.choose(self._last.stacks, self._epsilon(self.steps))[0]
            due = begins & (len(self._actions) - self._seeded_at >= MOVES_PER_SEED)
            if due.any():
                self._seeds = np.where(due, self._new_seeds(), self._seeds)
                self._seeded_at[due] = len(self._actions) + 1
                forgotten = self._seeded_at.min()
                self._seeded_at -= forgotten
            step = self._step(actions, due)
            if due.any():
                del self._actions[:forgotten]
        numbers = self.steps + np.cumsum(~begins) - 1
        numbers[begins | (numbers >= self._limit)] = -1
        self.steps = max(self.steps, int(numbers.max()) + 1)
        self._keep_score(begins, step)
        frames = self._newest_frames(step.stacks).copy()
        return begins, actions, step.rewards, frames, *step[2:], self._seeds, numbers

    def _start(self) -> Step:
        stacks, count = self._emulators.reset(self._seeds), len(self._seeds)
        self._last = Step(stacks, np.zeros(count), *np.zeros((3, count), bool))
        self._actions = []
        self._chooser.note(np.zeros(count, int), self._last.rewards, begun=np.ones(count, bool))
        return self._last

    def _step(self, actions: np.ndarray, reseeded: np.ndarray) -> Step:
        assert self._last is not None
        self._emulators.send(actions)
        step = self._emulators.receive()
        begun = self._last.game_over | self._last.time_limit | reseeded
        self._chooser.note(actions, step.rewards, begun)
        if reseeded.any():
            step = step._replace(stacks=self._emulators.reseed(reseeded, self._seeds))
            for column in step[1:]:  # while catching up, the lane may have been anywhere
                column[reseeded] = 0
        self._actions.append(actions.astype(np.uint8).tobytes())
        self._last = step
        return step

    def _catch_up(self, actions: np.ndarray) -> None:
        self._start()
        with progress_bar("catching up", actions.size, "steps", delay=2, leave=False) as bar:
            for count, move in enumerate(actions.astype(np.int64), 1):
                self._step(move, self._seeded_at == count)
                bar.update(len(move))

    def _new_seeds(self) -> np.ndarray:
        self._seedings += 1
        return collection_seeds(self._seed, len(self._seeds), self._seedings)

    def _keep_score(self, begins: np.ndarray, step: Step) -> None:
        self._scores = (self._scores + step.rewards) * ~begins
        ended = step.game_over | step.time_limit
        self._recent_scores.extend(self._scores[ended].tolist())
        self._scored |= ended

    def _observations_sha256(self) -> str | None:
        return self._last and hashlib.sha256(self._last.stacks.tobytes()).hexdigest()
