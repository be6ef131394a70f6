"""The online agent: it learns from its replay, and from a fixed dataset if it is given one."""

from typing import Any

import numpy as np
import torch

from offline_dqn.agents.policy import Policy
from offline_dqn.data.online_replay import Replay
from offline_dqn.data.row_choice import MixedRows, RowChoice, UniformRows
from offline_dqn.data.sampler import Sampler
from offline_dqn.data.selection import Selection
from offline_dqn.training.acting import Move
from offline_dqn.training.collect_settings import CollectSettings
from offline_dqn.training.learner import Learner


class OnlineAgent:
    def __init__(
        self,
        policy: Policy,
        settings: CollectSettings,
        fixed: Selection | None,
        device: torch.device,
    ) -> None:
        self._settings = settings
        exponent = settings.prioritized.exponent * settings.prioritized.enabled
        self._replay = Replay(
            min(settings.replay_capacity, settings.steps),
            settings.emulators,
            settings.n_step,
            exponent,
            device,
        )
        memories = [self._replay.memory]
        rows: RowChoice = self._replay.rows
        if fixed is not None:
            memories += fixed.memories(device)
            logged = UniformRows(fixed.rows().to(device) + len(self._replay.memory))
            rows = MixedRows(rows, logged, settings.dataset_share)
        sampler = Sampler(memories, settings.n_step, settings.gamma, settings.shift_pixels)
        self.learner = Learner(policy.algorithm, policy.network, sampler, rows, settings)

    def epsilon(self, steps: int) -> float:
        """Flat through the warm-up, then falling in a straight line."""
        schedule, since = self._settings.exploration, steps - self._settings.warmup_steps
        usual = self._settings.epsilon if self._settings.start_from else 1.0
        start = usual if schedule.start is None else schedule.start
        return float(np.interp(since, [0, schedule.decay_steps], [start, schedule.end]))

    def begin(self, stacks: np.ndarray) -> None:
        self._replay.begin(stacks[:, -1])

    def remember(self, move: Move) -> None:
        stacks, rewards, game_over, time_limit, life_lost = move.outcome
        stops = life_lost & self._settings.returns_stop_at_lost_life
        self._replay.add(move.actions, rewards, stacks[:, -1], game_over, time_limit, stops)

    def learn(self, steps: int) -> None:
        """Do the updates that `steps` transitions have earned."""
        settings = self._settings
        due = int((steps - settings.warmup_steps) / settings.steps_per_update)
        while self._replay.ready and self.learner.updates < due:
            self.learner.advance(due - self.learner.updates, steps / settings.steps)

    def state_dict(self) -> dict[str, Any]:
        return {"learner": self.learner.state_dict(), "replay": self._replay.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.learner.load_state_dict(state["learner"])
        self._replay.load_state_dict(state["replay"])
