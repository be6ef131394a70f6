"""One episode, and what a dataset says about all of its episodes."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, Any

import numpy as np
from pydantic import Field, field_serializer, field_validator

from offline_dqn.envs.environment import MAX_ACTIONS
from offline_dqn.envs.protocol import AnyEnvironment, environment_from
from offline_dqn.schema import Checked


class EndReason(IntEnum):
    GAME_OVER = 0
    TIME_LIMIT = 1
    COLLECTION_STOPPED = 2
    UNKNOWN = 3

    @staticmethod
    def of_step(game_over: bool, time_limit: bool) -> "EndReason | None":
        return EndReason.GAME_OVER if game_over else EndReason.TIME_LIMIT if time_limit else None


@dataclass(frozen=True)
class Episode:
    """Row t holds the frame seen before action t, that action, and its raw reward."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    final_observation: np.ndarray | None
    terminal: bool
    """Whether nothing follows the last action, so that learners do not bootstrap from it."""
    end_reason: EndReason
    emulator_seed: int = -1
    start_step: int = -1

    def __len__(self) -> int:
        return len(self.actions)


class Header(Checked):
    """A field that is added later needs a default, which older files then have."""

    protocol: AnyEnvironment
    num_actions: Annotated[int, Field(ge=1, le=MAX_ACTIONS)]
    ale_version: str = ""
    rom_md5: str = ""
    rewards_clipped: bool = False
    lossy_frames: bool = False
    provenance: dict[str, Any] = Field(default_factory=dict)

    @field_validator("protocol", mode="before")
    @classmethod
    def _of_its_kind(cls, value: Any) -> Any:
        return environment_from(value) if isinstance(value, dict) else value

    @field_serializer("protocol")
    def _as_hashed(self, environment: AnyEnvironment) -> dict[str, Any]:
        return environment.identity()  # which older versions read, unless it needs a newer one

    @property
    def cannot_score(self) -> str | None:
        """Why a score of what learns from this data would be wrong or impossible."""
        if reason := self.provenance.get("cannot_score"):
            return str(reason)
        return self.protocol.cannot_play
