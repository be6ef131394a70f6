"""The settings of `collect`."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from offline_dqn.envs.games import Game, game_id
from offline_dqn.errors import nearest
from offline_dqn.schema import Checked
from offline_dqn.settings import Count, Learning, Names, Natural, Positive, Probability, UserPath
from offline_dqn.storage.cards import PolicyPath, policy_path
from offline_dqn.storage.limits import MAX_TRANSITIONS


class Exploration(Checked):
    start: Probability | None
    end: Probability
    decay_steps: Count


class CollectSettings(Learning):
    game: Game | None
    steps: Annotated[int, Field(ge=1, le=MAX_TRANSITIONS)]
    out: UserPath
    overwrite: bool
    policy: str
    epsilon: Probability
    protocol: dict[str, Any]
    emulators: Annotated[int, Field(ge=1, le=1024)]
    exploration: Exploration
    replay_capacity: Annotated[int, Field(ge=1, le=100_000_000)]
    warmup_steps: Natural
    steps_per_update: Positive
    returns_stop_at_lost_life: bool
    start_from: PolicyPath | None
    dataset: Names | None
    dataset_share: Probability

    @model_validator(mode="before")
    @classmethod
    def _default_out(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("out") is not None:
            return values
        if values.get("game") is None:
            raise ValueError("game is required, as in game=pong; with a saved policy, out is")
        return values | {"out": f"data/{game_id(str(values['game']))}.h5"}

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        known = ("online", "random")
        if self.policy not in known and not policy_path(self.policy).exists():
            raise ValueError(
                f"policy={self.policy} is no agent file, run folder or catalogue entry; "
                f"did you mean {nearest(self.policy, known)!r}?"
            )
        if self.policy != "online" and (self.start_from or self.dataset):
            raise ValueError("start_from and dataset are for learning; set policy=online")
        if self.dataset and self.prioritized.enabled:
            raise ValueError("a dataset is mixed in uniformly; set prioritized.enabled=false")
        return self
