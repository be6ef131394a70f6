"""What the user says about a foreign log."""

from typing import Any, Literal

from offline_dqn.envs.games import Game
from offline_dqn.schema import Checked


class ImportHints(Checked):
    """What a foreign log may not say about itself."""

    game: Game | None
    protocol: str | dict[str, Any] | None
    rewards: Literal["raw", "clipped"] | None

    @property
    def hints(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ImportHints.model_fields}
