"""A collection from start to finish: logging every step, and resuming after a stop."""

import shutil
from collections import deque
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

from offline_dqn.agents.policy import load_policy
from offline_dqn.data.dataset import Dataset
from offline_dqn.data.loading import load_dataset
from offline_dqn.data.selection import Selection
from offline_dqn.envs.emulator import Emulators, collection_seeds, emulator_identity
from offline_dqn.errors import UserError
from offline_dqn.files import agent_path, refuse_overwrite, sole_writer
from offline_dqn.progress import every, progress_bar
from offline_dqn.storage.episode import Episode, Header
from offline_dqn.storage.recorder import Recorder
from offline_dqn.storage.staging import Staging, saved_state, staging_folder
from offline_dqn.system import usable_cores
from offline_dqn.training import hardware
from offline_dqn.training.acting import play
from offline_dqn.training.collect_settings import CollectSettings
from offline_dqn.training.online import OnlineAgent
from offline_dqn.training.starting_point import (
    choose_protocol,
    learning_policy,
    with_architecture_of,
)

_RECENT_EPISODES = 20
_CHECK_EVERY_STEPS = 5_000
_PLAYING_KEYS = {"steps", "seed", "emulators"}
_LOCAL_KEYS = {
    *("out", "overwrite", "device", "threads", "checkpoint_seconds", "fast_paths", "observations"),
    *("game", "protocol", "policy", "epsilon", "start_from", "dataset"),
}


def collect(settings: CollectSettings) -> Dataset:
    """Log `settings.steps` transitions to `settings.out`, continuing an interrupted attempt."""
    device = hardware.choose_device(settings)
    with (
        sole_writer(settings.out),
        hardware.torch_state(device, settings.seed, _threads(settings)[0]),
    ):
        refuse_overwrite(settings.out, settings.overwrite)
        _Collection(settings, device).run()
    return Dataset(settings.out)


def _threads(settings: CollectSettings) -> tuple[int, int]:
    """For torch and for the emulators, which work at the same time."""
    cores = usable_cores() if settings.threads == "auto" else settings.threads
    if settings.policy != "online":
        return 1, cores
    if settings.network == "small":
        return min(max(1, cores // 2), hardware.MAX_AUTO_THREADS), max(1, cores - cores // 2)
    return hardware.thread_count(settings), max(1, cores - 1)


class _Collection:
    def __init__(self, settings: CollectSettings, device: torch.device) -> None:
        source = settings.start_from or settings.policy
        saved = None if source in ("online", "random") else load_policy(source, device)
        if saved and settings.start_from:
            settings = with_architecture_of(saved, settings)
        self._settings, protocol = settings, choose_protocol(settings, saved)
        fixed = (
            Selection([load_dataset(name) for name in settings.dataset])
            if settings.dataset
            else None
        )
        if fixed and fixed.header.protocol != protocol:
            raise UserError(
                f"{fixed.name} was played under another game or protocol than this run's"
            )
        self._emulators = Emulators(protocol, settings.emulators, _threads(settings)[1])
        self._policy, self._agent = saved, None
        if settings.policy == "online":
            self._policy = learning_policy(settings, protocol, self._emulators.num_actions, saved)
            self._policy.network.to(device)
            self._agent = OnlineAgent(self._policy, settings, fixed, device)

        described = settings.model_dump(mode="json")
        keys = described.keys() - _LOCAL_KEYS if self._agent else _PLAYING_KEYS
        if saved:
            keys = keys | {"epsilon"}
        self._header = Header.check(
            {
                "protocol": protocol,
                "num_actions": self._emulators.num_actions,
                **emulator_identity(protocol.game),
                "provenance": {
                    "made_by": "collect",
                    "policy": "online" if self._agent else "saved" if saved else "random",
                    "settings": {key: described[key] for key in sorted(keys)},
                    "initial_weights_sha256": saved.weights_sha256 if saved else None,
                    "mixed_with": fixed.content_hash if fixed else None,
                },
            }
        )

    def run(self) -> None:
        settings, folder = self._settings, staging_folder(self._settings.out)
        state = self._state_to_resume()
        scores = deque(state["scores"], _RECENT_EPISODES)
        seeds = collection_seeds(settings.seed, settings.emulators, state["restarts"])
        recorder = Recorder(seeds, state["steps"], settings.steps)
        bar = progress_bar("collecting", settings.steps, "steps", initial=recorder.steps)
        with Staging(folder, self._header, state["parts"]) as staging, bar:

            def checkpoint() -> None:
                progress = {"steps": recorder.steps, "restarts": state["restarts"] + 1}
                agent = self._agent.state_dict() if self._agent else None
                rest = {"header": self._header.model_dump(), "scores": list(scores), "agent": agent}
                staging.checkpoint(recorder.unfinished(), progress | rest)

            checkpoint_due = every(settings.checkpoint_seconds)
            for ended in self._moves(recorder, seeds):
                for episode in ended:
                    staging.add(episode)
                    scores.append(float(episode.rewards.sum()))
                    bar.set_postfix_str(f"last {len(scores)} episodes {np.mean(scores):.1f}", False)
                bar.update(recorder.steps - bar.n)
                if checkpoint_due():
                    checkpoint()
            checkpoint()
            bar.close()
            facts: dict[str, Any] = {
                "version": version("offline_dqn"),
                "restarts": state["restarts"],
            }
            if self._agent and self._policy:
                self._policy.save(agent_path(settings.out))
                facts["weights_sha256"] = self._policy.weights_sha256
                facts["final_score"] = float(np.mean(scores)) if scores else None
            provenance = self._header.provenance | facts
            staging.merge(settings.out, self._header.model_copy(update={"provenance": provenance}))
        shutil.rmtree(folder)

    def _state_to_resume(self) -> dict[str, Any]:
        settings, folder = self._settings, staging_folder(self._settings.out)
        state = saved_state(folder)
        if state and state["header"] != self._header.model_dump():
            if not settings.overwrite:
                raise UserError(
                    f"{folder} holds an unfinished collection with other settings; repeat its "
                    "command to finish it, change out, or add overwrite=true to discard it"
                )
            shutil.rmtree(folder)
            state = None
        if state is None:
            if self._agent:
                refuse_overwrite(agent_path(settings.out), settings.overwrite)
            return {"steps": 0, "restarts": 0, "scores": [], "parts": []}
        if self._agent:
            self._agent.load_state_dict(state.pop("agent"))
        return state

    def _moves(self, recorder: Recorder, seeds: np.ndarray) -> Iterator[list[Episode]]:
        """Play to the last step, yielding the episodes that each move ends."""
        agent, settings = self._agent, self._settings
        stacks = self._emulators.reset(seeds)
        if agent:
            agent.begin(stacks)
        moves = play(
            self._emulators,
            stacks,
            self._policy.decide if self._policy else None,
            epsilon=lambda: agent.epsilon(recorder.steps) if agent else settings.epsilon,
            generators=[np.random.default_rng(seed) for seed in seeds],
            meanwhile=lambda: agent.learn(recorder.steps) if agent else None,
        )
        checked_at = recorder.steps
        while recorder.steps < settings.steps:
            move = next(moves)
            ended = list(recorder.add(move.stacks, move.actions, move.outcome))
            if agent:
                agent.remember(move)
                if recorder.steps >= min(checked_at + _CHECK_EVERY_STEPS, settings.steps):
                    agent.learner.read_metrics()
                    checked_at = recorder.steps
            yield ended
