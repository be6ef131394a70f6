"""What a dataset holds, in figures."""

from typing import Any

import numpy as np

from offline_dqn.data.selection import Selection
from offline_dqn.envs.protocol import Protocol
from offline_dqn.storage.dataset_file import DatasetFile
from offline_dqn.storage.episode import EndReason

COVERAGE_TRANSITIONS = 1_000_000
"""Coverage reads frames, so a larger dataset is sampled, in whole episodes spread over it."""


def describe(dataset: DatasetFile) -> dict[str, Any]:
    header, environment = dataset.header, dataset.header.protocol
    shares = np.bincount(dataset.actions, minlength=header.num_actions) / len(dataset)
    return {
        "name": dataset.name,
        "game" if isinstance(environment, Protocol) else "env": environment.name,
        "observations": str(environment.observations),
        "transitions": len(dataset),
        "episodes": len(dataset.starts),
        "endings": {
            reason.name.lower(): count
            for reason in EndReason
            if (count := int((dataset.end_reasons == reason).sum()))
        },
        "episodes_without_final_frame": int((~dataset.has_final_observation).sum()),
        "clipped_returns_not_scores" if header.rewards_clipped else "scores": _scores(dataset),
        "action_shares": shares.round(3).tolist(),
        "coverage": _coverage(dataset),
        "file_megabytes": round(dataset.path.stat().st_size / 1e6, 1),
        "content_hash": dataset.content_hash,
        **header.model_dump(mode="json", exclude={"num_actions"}),
    }


def _scores(dataset: DatasetFile) -> dict[str, Any] | str:
    returns = dataset.returns[dataset.whole]
    if not len(returns):
        return "no episode was played to its end"
    spread = {"min": returns.min(), "median": np.median(returns), "max": returns.max()}
    finished = {"of_finished_episodes": {key: round(float(v), 2) for key, v in spread.items()}}
    if dataset.header.rewards_clipped:
        return finished
    mean = dataset.behaviour_score
    return {
        "mean": "unknown: too few episodes ended" if mean is None else round(mean, 2)
    } | finished


def _coverage(dataset: DatasetFile) -> dict[str, Any]:
    """A state is a stack of frames. The fewer actions each has, the more a learner must guess."""
    sample = Selection([dataset]).subset(min(1.0, COVERAGE_TRANSITIONS / len(dataset)))
    stack = sample.observations.stack
    states, actions = [], []
    for episode in sample.episodes():
        frames = [0] * (stack - 1) + [hash(frame.tobytes()) for frame in episode.observations]
        states += [hash(tuple(frames[step : step + stack])) for step in range(len(episode))]
        actions += episode.actions.tolist()
    distinct, pairs = len(set(states)), len(set(zip(states, actions, strict=True)))
    return {
        "transitions_examined": len(states),
        "distinct_states": distinct,
        "distinct_state_actions": pairs,
        "share_of_actions_tried_in_a_state": round(
            pairs / distinct / dataset.header.num_actions, 3
        ),
    }
