"""Which environment a log is of: what the source states stays, except the keys given."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from offline_dqn.envs.cartridge import FULL_ACTION_COUNT, cartridge
from offline_dqn.envs.environment import MAX_ACTIONS, MAX_EPISODE_STEPS, GymEnvironment
from offline_dqn.envs.games import game_id, game_named_in
from offline_dqn.envs.protocol import FRAME_SHAPE, PRESETS, AnyEnvironment, Protocol, protocol_of
from offline_dqn.envs.registered import gym_environment, make_registered
from offline_dqn.envs.registry import is_registered
from offline_dqn.envs.spaces import frames_of, observation_key
from offline_dqn.errors import UserError
from offline_dqn.formats.frames import ToStacks, atari_picture, atari_stacks, gym_stacks, space_of
from offline_dqn.formats.hints import ImportHints
from offline_dqn.formats.source import Log, Source

NO_ENVIRONMENT = "unknown"
CHANGED_ROMS = frozenset(
    {"amidar", "assault", "bank_heist", "carnival", "centipede", "double_dunk", "gopher", "pooyan"}
    | {"road_runner", "skiing", "tennis", "tutankham", "video_pinball", "wizard_of_wor"}
)
"""Games whose screens in atari-py 0.2.5 and earlier differ grossly from today's."""
_RAM_SHAPE = (128,)


class Interpretation(NamedTuple):
    environment: AnyEnvironment
    num_actions: int | None
    """None where only the logged actions can tell."""
    to_stacks: ToStacks
    cannot_score: str | None = None

    @property
    def action_limit(self) -> int:
        return self.num_actions or MAX_ACTIONS


def interpret(source: Source, first: Log, hints: ImportHints) -> Interpretation:
    if hints.game and hints.env:
        raise UserError("game and env are both given; leave one of them out")
    own = source.own_header.protocol if source.own_header else None
    picture = None if isinstance(own, GymEnvironment) else atari_picture(first.observations)
    named = hints.game or hints.env or source.env
    if isinstance(own, Protocol) or (picture and (named is None or game_named_in(named))):
        return _as_atari(source, first, hints, picture or FRAME_SHAPE)
    if hints.game:
        if _is_ram(first):
            advice = "for a game's RAM, write env=ALE/NAME-v5 in place of game"
        else:
            advice = "leave game out, and give any other environment as env=ID"
        raise UserError(
            f"its observations are {space_of(first.observations).shape or 'dictionaries'}, so this "
            f"is not Atari data (84x84 frames, stacks of 4, or whole screens); {advice}"
        )
    return _as_gymnasium(source, first, hints)


def _as_atari(
    source: Source, first: Log, hints: ImportHints, picture: tuple[int, ...]
) -> Interpretation:
    given = hints.game or hints.env
    stated = game_named_in(source.env or "")
    if given and stated and game_named_in(given) != stated:
        key = "game" if hints.game else "env"
        raise UserError(f"it says that it is {source.env}, not {given}; leave {key} out")
    if source.env and not stated:
        source.notes.add(f"it is read as {given}, as given, in place of {source.env}")
    name = given or source.env
    by_id = {}
    # An id that no protocol matches is refused, unless the user names one beside it.
    with suppress(*[] if hints.protocol is None else [UserError]):
        by_id = protocol_of(given) if given else {}
    lacking = {
        "game=NAME": name is None,
        f"protocol={'|'.join(PRESETS)}": not (source.says_protocol or by_id)
        and hints.protocol is None,
    }
    if name is None or any(lacking.values()):
        keys = " and ".join(key for key, absent in lacking.items() if absent)
        others = f" (or env=ID or env={NO_ENVIRONMENT}, if it is not Atari)" * (name is None)
        raise UserError(
            f"this {source.format} log does not say how it was played; add {keys}{others}, here "
            "or to a convert command"
        )
    game = game_id(name)
    if "game" in hints.rules:
        raise UserError("protocol cannot hold the game; give it as game=")

    rules = source.protocol | by_id | hints.rules
    for key, value in (by_id | source.protocol).items():
        if rules[key] != value:
            source.notes.add(f"{key} is {rules[key]} as given, in place of {value}")
    if picture != FRAME_SHAPE:
        grey = "from_rgb" if len(picture) == 3 else "ale"
        rules = {"max_pool": False, "grey": grey} | rules
        if rules["grey"] != grey:
            raise UserError(f"its screens make protocol.grey {grey}; leave that key out")
        if picture[:2] != (today := cartridge(game).screen_shape):
            source.notes.add(f"its screens are {picture[:2]}, and {game}'s here are {today}")
    if "full_action_space" not in rules and _uses_all_actions(source, first, game):
        rules["full_action_space"] = True
        source.notes.add(f"it has actions beyond {game}'s own, so it is read as using all 18")
    protocol = Protocol.check({**rules, "game": game}, prefix="protocol.")
    protocol.variant  # noqa: B018  (refuses a mode that the game lacks)
    count = len(protocol.legal_actions)
    if source.own_header is None:
        _check_action_count(source, game, count)
    elif protocol == source.own_header.protocol:
        count = source.own_header.num_actions

    reason = None
    if source.older_roms and game in CHANGED_ROMS:
        difference = f"it was played on an older ROM of {game}, whose screens differ from today's"
        if hints.protocol is None:
            reason = f"{difference}, so a score would be wrong; protocol=sticky scores it anyway"
        else:
            source.notes.add(f"{difference}; it is scored because protocol was given")
    return Interpretation(protocol, count, atari_stacks, reason)


def _uses_all_actions(source: Source, first: Log, game: str) -> bool:
    """A few stray actions, or ones counted from 1, are mistakes and no evidence."""
    count = len(cartridge(game).minimal_actions)
    if source.num_actions is not None:
        return count < source.num_actions == FULL_ACTION_COUNT
    actions = first.actions
    if not np.isin(actions, range(FULL_ACTION_COUNT)).all() or 0 not in actions:
        return False
    return bool((actions >= count).sum() >= max(5, len(actions) / 50))


def _as_gymnasium(source: Source, first: Log, hints: ImportHints) -> Interpretation:
    given_options = hints.rules.get("options", {})
    if hints.rules.keys() - {"max_episode_steps", "options"} or not isinstance(given_options, dict):
        raise UserError(
            "it is not of Atari's screens, so protocol takes only max_episode_steps and options, "
            "as in 'protocol={max_episode_steps:200,options:{is_slippery:false}}'"
        )
    name = None if hints.env == NO_ENVIRONMENT else hints.env or source.env
    is_stated = name == source.env
    if name and source.env and not (is_stated or source.wrappers):
        if is_registered(source.env) and _family(name) != _family(source.env):
            raise UserError(f"it says that it is {source.env}, not {name}; leave env out")
        source.notes.add(f"env is {name} as given, in place of {source.env}")
    made_alike = name and (is_stated or not source.wrappers)  # a wrapped id has a maker of its own
    options = (source.options if made_alike else {}) | given_options
    stated_limit = source.max_episode_steps if is_stated or name is None else None
    limit = hints.rules.get("max_episode_steps", stated_limit)

    own = source.own_header
    if own and isinstance(own.protocol, GymEnvironment) and is_stated and not hints.rules:
        to_stacks = gym_stacks(first.observations, own.protocol, space_of(first.observations))
        return Interpretation(own.protocol, own.num_actions, to_stacks, _stated_reason(source))
    reason = _stated_reason(source) if is_stated else None
    space: Space
    if name and not reason and (not is_stated or is_registered(name)):
        if _is_ram(first) and game_named_in(name):
            options["obs_type"] = "ram"
        environment, count = gym_environment(name, options, _checked_limit(limit))
        with make_registered(environment) as env:
            space = env.env.observation_space  # type: ignore[attr-defined]
        if own is None or own.protocol.name != NO_ENVIRONMENT:
            _check_action_count(source, name, count)
        known: int | None = count
    else:
        space = source.observation_space or space_of(first.observations)
        key = observation_key(space)
        frames = frames_of(space[key] if key else space, "it")  # type: ignore[index]
        described = {"env": name, "frames": frames, "options": options, "observation_key": key}
        steps = {"max_episode_steps": _checked_limit(limit) or MAX_EPISODE_STEPS}
        environment, known = GymEnvironment.check(described | steps), source.num_actions
    if environment.observation_key and isinstance(space, spaces.Dict):
        source.notes.ignored("observation entries", set(space) - {environment.observation_key})
    to_stacks = gym_stacks(first.observations, environment, space)
    return Interpretation(environment, known, to_stacks, reason)


def _stated_reason(source: Source) -> str | None:
    """Why the environment that a source names is not the one that it was played in."""
    if not source.wrappers:
        return None
    return (
        f"it was played through {', '.join(source.wrappers)}, which {source.env} lacks; register "
        "the wrapped environment under an id of its own, and give that as env="
    )


def _checked_limit(limit: Any) -> int | None:
    if limit is not None and not (type(limit) is int and limit >= 1):
        raise UserError(f"protocol.max_episode_steps={limit} is not possible: it must be 1 or more")
    return limit and min(limit, MAX_EPISODE_STEPS)


def _check_action_count(source: Source, name: str, count: int) -> None:
    if source.num_actions not in (None, count):
        raise UserError(f"it has {source.num_actions} actions, but {name} has {count}")


def _family(env_id: str) -> str:
    return game_named_in(env_id.replace("-ram", "")) or env_id.rpartition("-v")[0]


def _is_ram(log: Log) -> bool:
    return getattr(log.observations, "shape", ())[1:] == _RAM_SHAPE
