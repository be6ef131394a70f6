"""What a dataset holds, in figures."""

from typing import Any

import numpy as np

from offline_dqn.data.selection import Selection, Subset
from offline_dqn.envs.protocol import STACK
from offline_dqn.storage.dataset_file import DatasetFile
from offline_dqn.storage.episode import EndReason

COVERAGE_TRANSITIONS = 1_000_000
"""Coverage reads frames, so a larger dataset is sampled, in whole episodes spread over it."""


def describe(dataset: DatasetFile) -> dict[str, Any]:
    header, returns = dataset.header, dataset.returns[dataset.whole]
    shares = np.bincount(dataset.actions, minlength=header.num_actions) / len(dataset)
    spread: dict[str, Any] = {"mean": np.mean, "min": np.min, "median": np.median, "max": np.max}
    return {
        "name": dataset.name,
        "game": header.protocol.game,
        "transitions": len(dataset),
        "episodes": len(dataset.starts),
        "endings": {
            reason.name.lower(): count
            for reason in EndReason
            if (count := int((dataset.end_reasons == reason).sum()))
        },
        "episodes_without_final_frame": int((~dataset.has_final_observation).sum()),
        "clipped_returns_not_scores" if header.rewards_clipped else "scores": (
            {name: round(float(statistic(returns)), 2) for name, statistic in spread.items()}
            if len(returns)
            else "no episode was played to its end"
        ),
        "action_shares": shares.round(3).tolist(),
        "coverage": _coverage(dataset),
        "file_megabytes": round(dataset.path.stat().st_size / 1e6, 1),
        "content_hash": dataset.content_hash,
        **header.model_dump(exclude={"num_actions": True, "protocol": {"game"}}),
    }


def _coverage(dataset: DatasetFile) -> dict[str, Any]:
    """A state is a stack of frames. The fewer actions each has, the more a learner must guess."""
    fraction = min(1.0, COVERAGE_TRANSITIONS / len(dataset))
    [(_, sample)] = (
        Selection([dataset]).subset(Subset(fraction=fraction, pick="spread", seed=0)).parts()
    )
    states, actions = [], []
    for episode in dataset.episodes(sample):
        frames = [0] * (STACK - 1) + [hash(frame.tobytes()) for frame in episode.observations]
        states += [hash(tuple(frames[step : step + STACK])) for step in range(len(episode))]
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
