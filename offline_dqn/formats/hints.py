"""What the user says about a log."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from offline_dqn.envs.games import game_id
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
