"""The game and protocol that a Gymnasium environment spec describes. It is read as plain JSON."""

import json
from typing import Any, NamedTuple

from offline_dqn.envs.games import game_named_in

_HARMLESS_WRAPPERS = {
    *("FrameStack", "FrameStackObservation", "RecordEpisodeStatistics", "RecordVideo"),
    *("OrderEnforcing", "PassiveEnvChecker", "TimeLimit", "ResizeObservation", "ClipReward"),
}


class Environment(NamedTuple):
    game: str | None = None
    protocol: dict[str, Any] | None = None
    rewards_clipped: bool | None = None
    episodes_are_lives: bool = False


def read_env_spec(text: str | None) -> Environment:
    if not text:
        return Environment()
    spec = json.loads(text)
    options = spec.get("kwargs") or {}
    wrappers = {
        each["name"]: each["kwargs"] or {} for each in spec.get("additional_wrappers") or []
    }
    game = game_named_in(str(options.get("game") or spec["id"]))
    preprocessing = wrappers.pop("AtariPreprocessing", None)
    lives = bool(preprocessing and preprocessing.get("terminal_on_life_loss")) or any(
        "life" in name.lower() for name in wrappers
    )
    inner_skip = options.get("frameskip", 4)
    outer_skip = preprocessing.get("frame_skip", 4) if preprocessing is not None else 1
    if game is None or wrappers.keys() - _HARMLESS_WRAPPERS or not isinstance(inner_skip, int):
        return Environment(game, episodes_are_lives=lives)

    skip = inner_skip * outer_skip
    frame_limits = [options.get("max_num_frames_per_episode") or 108_000]
    if spec.get("max_episode_steps"):
        frame_limits.append(spec["max_episode_steps"] * inner_skip)
    if "TimeLimit" in wrappers:
        frame_limits.append(wrappers["TimeLimit"]["max_episode_steps"] * skip)
    protocol = {
        "repeat_action_probability": options.get("repeat_action_probability", 0.25),
        "frame_skip": skip,
        "max_pool": outer_skip > 1,
        "full_action_space": options.get("full_action_space", False),
        "noop_max": preprocessing.get("noop_max", 30) if preprocessing is not None else 0,
        "max_episode_steps": min(frame_limits) // skip,
    }
    return Environment(game, protocol, "ClipReward" in wrappers, lives)
