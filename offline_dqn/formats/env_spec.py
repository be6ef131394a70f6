"""What a Gymnasium environment spec says of a log. It is read as plain JSON."""

import json
import math
from typing import Any

from offline_dqn.envs.games import game_named_in
from offline_dqn.formats.source import Source

_LEAVE_PLAY_ALONE = {
    *("RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering"),
    *("OrderEnforcing", "PassiveEnvChecker", "TimeLimit", "DataCollector", "LoggedSpaces"),
    *("ImgObsWrapper", "ClipReward"),
}
_ATARI_PREPARES = {"AtariPreprocessing", "FrameStack", "FrameStackObservation", "ResizeObservation"}
_ALE_FRAME_LIMIT = 108_000


def apply_env_spec(source: Source, text: str) -> None:
    spec = json.loads(text)
    options = spec.get("kwargs") or {}
    wrappers = {
        each["name"]: each["kwargs"] or {} for each in spec.get("additional_wrappers") or []
    }
    source.env, source.options = str(spec["id"]), options
    source.wrappers = sorted(wrappers.keys() - _LEAVE_PLAY_ALONE)
    limits = [spec.get("max_episode_steps"), wrappers.get("TimeLimit", {}).get("max_episode_steps")]
    source.max_episode_steps = min(filter(None, limits), default=None)
    source.rewards_clipped = any("reward" in name.lower() for name in wrappers)
    is_ale = "game" in options or "AtariPreprocessing" in wrappers  # Blackjack-v1 is not
    if is_ale and (game := game_named_in(str(options.get("game") or spec["id"]))):
        if game_named_in(source.env) is None and options.get("obs_type") != "ram":
            source.env = game
        _apply_atari(source, spec, options, wrappers)


def _apply_atari(
    source: Source, spec: dict[str, Any], options: dict[str, Any], wrappers: dict[str, Any]
) -> None:
    preprocessing = wrappers.get("AtariPreprocessing")
    source.episodes_are_lives = bool(
        (preprocessing or {}).get("terminal_on_life_loss")
        or any("life" in name.lower() for name in wrappers)
    )
    if source.episodes_are_lives:
        source.notes.add("each episode is one life; evaluation plays whole games")
    source.protocol = {
        "repeat_action_probability": options.get("repeat_action_probability", 0.25),
        "full_action_space": options.get("full_action_space", False),
        **{key: options[key] for key in ("mode", "difficulty") if options.get(key) is not None},
    }
    inner_skip = options.get("frameskip", 4)
    unknown = set(source.wrappers) - _ATARI_PREPARES
    source.says_protocol = not unknown and isinstance(inner_skip, int)
    if unknown:
        source.notes.ignored("wrappers, for which the protocol given stands", unknown)
        source.rewards_clipped = source.rewards_clipped or None
    if not isinstance(inner_skip, int):
        source.notes.add(f"it skipped {inner_skip} frames at random, which evaluation does not")
    elif preprocessing is not None or not unknown:
        outer_skip = preprocessing.get("frame_skip", 4) if preprocessing is not None else 1
        skip = inner_skip * outer_skip
        frames = min(
            options.get("max_num_frames_per_episode") or _ALE_FRAME_LIMIT,
            (spec.get("max_episode_steps") or math.inf) * inner_skip,
            wrappers.get("TimeLimit", {}).get("max_episode_steps", math.inf) * skip,
        )
        source.protocol |= {
            "frame_skip": skip,
            "max_pool": outer_skip > 1,
            "noop_max": preprocessing.get("noop_max", 30) if preprocessing is not None else 0,
            "max_episode_steps": frames // skip,
        }
