"""The settings of `collect`."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from offline_dqn.envs.games import game_id
from offline_dqn.envs.protocol import PRESETS, protocol_of
from offline_dqn.errors import unknown
from offline_dqn.files import agent_path
from offline_dqn.runs.online_settings import Online
from offline_dqn.settings import Learning, Names, Probability, UserPath
from offline_dqn.storage.limits import MAX_TRANSITIONS

UNSAVED_POLICIES = ("online", "random")


class CollectSettings(Learning, Online):
    game: str | None
    """As it was spelled, since an id such as PongNoFrameskip-v4 also stands for a protocol."""
    env: str | None
    steps: Annotated[int, Field(ge=1, le=MAX_TRANSITIONS)]
    out: UserPath
    overwrite: bool
    policy: str
    epsilon: Probability
    algorithm: str | None
    protocol: str | dict[str, Any]
    returns_stop_at_lost_life: bool
    start_from: str | None
    dataset: Names | None

    @property
    def protocol_keys(self) -> dict[str, Any]:
        """Those that were set, over those that the game's id stands for."""
        chosen = PRESETS[self.protocol] if isinstance(self.protocol, str) else self.protocol
        implied = protocol_of(self.game) if self.game else {}
        return implied | {key: value for key, value in chosen.items() if value is not None}

    def with_defaults(self, defaults: Mapping[str, Any]) -> Self:
        """These values, by dotted key, wherever the user gave none."""
        values: dict[str, Any] = self.model_dump() | {"given": self.given}
        for key in defaults.keys() - self.given:
            section, _, name = key.rpartition(".")
            (values[section] if section else values)[name] = defaults[key]
        return self.check(values)

    @model_validator(mode="before")
    @classmethod
    def _default_out(cls, values: dict[str, Any]) -> dict[str, Any]:
        game, env = values.get("game"), values.get("env")
        name = env if game is None else game_id(str(game))
        if values.get("out") is not None:
            return values
        source = values.get("start_from") or values.get("policy")
        if name is None and source in UNSAVED_POLICIES:
            raise ValueError("game or env is required, as in game=pong or env=CartPole-v1")
        if name is None:
            from offline_dqn.runs.policies import load_policy

            network = values["network"] if "network" in values.get("given", ()) else None
            name = load_policy(str(source), "cpu", values["algorithm"], network).protocol.name
        return values | {"out": "data/" + re.sub(r"[^\w.-]+", "_", str(name)) + ".h5"}

    @field_validator("policy", "start_from")
    @classmethod
    def _absolute(cls, name: str | None) -> str | None:
        """A sweep's worker may start in another folder."""
        if name is None or name in UNSAVED_POLICIES:
            return name
        from offline_dqn.runs.policies import policy_path  # here, since it imports torch

        path = policy_path(name)
        if not (path.exists() or agent_path(path).exists()):
            close = get_close_matches(name, UNSAVED_POLICIES)
            advice = f"; did you mean {close[0]!r}?" if close else ""
            raise ValueError(f"it is no agent file, run folder or catalogue entry{advice}")
        return str(path)

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if isinstance(self.protocol, str) and self.protocol not in PRESETS:
            raise unknown("protocol", self.protocol, PRESETS)
        if self.game and self.env:
            raise ValueError("game is for Atari and env for other environments; give only one")
        if self.policy != "online" and (self.start_from or self.dataset):
            raise ValueError("start_from and dataset are for learning; set policy=online")
        return self
