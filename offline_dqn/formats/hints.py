"""What the user says about a log."""

import json
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from offline_dqn.envs.games import game_id
from offline_dqn.envs.protocol import PRESETS, Protocol
from offline_dqn.errors import unknown
from offline_dqn.schema import Checked


def _as_spelled(game: str) -> str:
    """Checked, but kept: an id such as PongNoFrameskip-v4 also stands for a protocol."""
    game_id(game)
    return game


class ImportHints(Checked):
    """What a log does not say about itself, or says wrongly."""

    game: Annotated[str, AfterValidator(_as_spelled)] | None = None
    env: str | None = None
    protocol: str | dict[str, Any] | None = None
    rewards: Literal["raw", "clipped"] | None = None

    @property
    def hints(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ImportHints.model_fields}

    @property
    def rules(self) -> dict[str, Any]:
        """The keys that `protocol` gives. A preset gives those in which the presets differ."""
        if not isinstance(self.protocol, str):
            return self.protocol or {}
        if self.protocol not in PRESETS:
            raise unknown("protocol", self.protocol, PRESETS)
        keys = (key for preset in PRESETS.values() for key in preset)
        return {key: Protocol.model_fields[key].default for key in keys} | PRESETS[self.protocol]

    def protocol_with(self, **keys: str) -> str:
        """The `protocol=` argument that adds these keys to the user's own, quoted for a shell."""
        own = PRESETS[self.protocol] if isinstance(self.protocol, str) else self.rules
        spelled = {key: _spelled(value) for key, value in own.items()} | keys
        return f"'protocol={_spelled(spelled)}'"


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_spelled(each)}" for key, each in value.items()) + "}"
    return value if isinstance(value, str) else json.dumps(value)
