"""Learning while playing, from a replay and, if there is one, from logged data as well.

The emulators play one stretch with a copy of the network while another thread learns from the
stretch before. They meet between stretches, so the result does not depend on which is quicker.
"""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from offline_dqn.agents.algorithm import Algorithm
from offline_dqn.agents.encoders import fit_inputs, is_screen
from offline_dqn.agents.noise import resample_noise
from offline_dqn.agents.policy import Policy
from offline_dqn.data.online_replay import Replay
from offline_dqn.data.row_choice import MixedRows, RowChoice, UniformRows, WeightedRows
from offline_dqn.data.sampler import Sampler
from offline_dqn.data.selection import Selection
from offline_dqn.errors import UserError
from offline_dqn.runs.online_settings import Online
from offline_dqn.settings import Learning
from offline_dqn.storage.recorder import Stretch
from offline_dqn.system import usable_cores
from offline_dqn.training.hardware import MAX_AUTO_THREADS, thread_count
from offline_dqn.training.learner import Learner
from offline_dqn.training.playing import Player


def check_can_learn_online(algorithm: Algorithm, logged: Selection | None) -> None:
    if algorithm.offline_only:
        raise UserError(f"this algorithm cannot learn online: {algorithm.offline_only}")
    if logged is None:
        return
    if len(logged.environments) > 1:
        raise UserError(f"online learning plays one game, but {logged.name} has several")
    for dataset in logged.datasets:
        if reason := dataset.header.cannot_score:
            raise UserError(f"{dataset.name} cannot be continued online: {reason}")


def split_cores(settings: Learning) -> tuple[int, int]:
    """Threads for torch and for the emulators, which work at the same time."""
    cores = usable_cores() if settings.threads == "auto" else settings.threads
    for_torch = max(1, cores // 2) if settings.network == "small" else thread_count(settings)
    return min(for_torch, MAX_AUTO_THREADS), max(1, cores - 1)


class OnlinePhase:
    def __init__(
        self,
        policy: Policy,
        settings: Learning,
        online: Online,
        device: torch.device,
        logged: Selection | None = None,
        carried: dict[str, Any] | None = None,
        lost_life_ends_returns: bool = False,
        is_new: bool = False,
    ) -> None:
        """Train `policy.network` in place. `carried` is the state of the learner that came before.

        A log does not mark lost lives, so `lost_life_ends_returns` is not for use with `logged`.
        A network that `is_new` has its inputs standardised by what the warm-up saw.
        """
        self._online = online
        self._fits_inputs = is_new and not is_screen(policy.protocol.observations)
        self._replay = Replay(
            policy.protocol,
            min(online.replay_capacity, online.steps),
            online.emulators,
            settings.steps_in_a_return,
            settings.gamma,
            device,
            lost_life_ends_returns,
        )
        memories = [self._replay.memory]
        logged = logged if online.dataset_share else None
        if logged is not None:
            memories.append(logged.memory(device))
        sampler = Sampler(
            memories, settings.steps_in_a_return, settings.gamma, settings.shift_pixels
        )
        exponent = settings.prioritized.exponent * settings.prioritized.enabled
        self._admitted = WeightedRows(len(sampler if exponent else memories[0]), exponent, device)
        rows: RowChoice = self._admitted
        if logged is not None:
            logged_rows = logged.rows().to(device) + len(memories[0])
            if exponent:
                self._admitted.admit_only(logged_rows)
            else:
                rows = MixedRows(rows, UniformRows(logged_rows), online.dataset_share)
        self.learner = Learner(policy.algorithm, policy.network, sampler, rows, settings)
        if carried:
            self.learner.load_state_dict(carried | {"priorities": self._admitted.tensors()})
        self._first_update = self.learner.updates

        self._acting = deepcopy(policy.network)
        self._noise = torch.Generator().manual_seed(settings.seed + 1)  # the learner has `seed`
        actor = replace(policy, network=self._acting).actor(online.emulators)
        threads = split_cores(settings)[1]
        self._player = Player(
            policy.protocol,
            actor,
            self.epsilon,
            online.emulators,
            online.steps,
            settings.seed,
            threads,
        )
        self._unstored: Stretch | None = None
        # Each thread has a current stream of its own, and work is in order only within one.
        stream = torch.cuda.current_stream(device) if device.type == "cuda" else None
        on_same_stream = partial(torch.cuda.set_stream, stream) if stream else None
        self._learning_thread = ThreadPoolExecutor(1, initializer=on_same_stream)

    @property
    def steps(self) -> int:
        return self._player.steps

    @property
    def finished(self) -> bool:
        return self._player.finished

    @property
    def recent_score(self) -> float | None:
        return self._player.recent_score

    def epsilon(self, steps: int) -> float:
        """Flat through the warm-up, then falling in a straight line."""
        schedule = self._online.exploration
        start = 1.0 if schedule.start is None else schedule.start
        progress = min(max(steps - self._online.warmup_steps, 0) / schedule.decay_steps, 1)
        return start + (schedule.end - start) * progress

    def step(self) -> Stretch:
        """Play a stretch and return it. Nothing runs between calls."""
        self._acting.load_state_dict(self.learner.network.state_dict())
        resample_noise(self._acting, self._noise)
        learning = self._learning_thread.submit(self._learn, self.steps)
        try:
            stretch = self._player.step()
        finally:
            learning.result()
        self._unstored = stretch
        if self.finished:
            self._learning_thread.submit(self._learn, self.steps).result()
        return stretch

    def state_dict(self) -> dict[str, Any]:
        self._store()
        return {
            "learner": self.learner.state_dict(),
            "first_update": self._first_update,
            "replay": self._replay.state_dict(),
            "admitted": self._admitted.tensors(),
            "noise": self._noise.get_state(),
            "player": self._player.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.learner.load_state_dict(state["learner"])
        self._first_update = state["first_update"]
        self._replay.load_state_dict(state["replay"])
        self._admitted.load(state["admitted"])
        self._noise.set_state(state["noise"])
        self._player.load_state_dict(state["player"])

    def close(self) -> None:
        self._learning_thread.shutdown()

    def _store(self) -> None:
        if self._unstored is not None:
            self._replay.add(self._unstored, self._admitted)
        self._unstored = None

    def _learn(self, steps: int) -> None:
        """Do the updates that `steps` transitions have earned."""
        self._store()
        online, learner = self._online, self.learner
        due = self._first_update + int((steps - online.warmup_steps) / online.steps_per_update)
        while self._replay.ready and learner.updates < due:
            if self._fits_inputs and not learner.updates:
                statistics = self._replay.observation_statistics()
                for network in (learner.network, learner.target.network):
                    fit_inputs(network, *statistics)
            learner.advance(due - learner.updates, steps / online.steps)
