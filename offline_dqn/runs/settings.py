"""The settings of `train`."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from offline_dqn.data.episode_choice import Subset
from offline_dqn.formats.hints import ImportHints
from offline_dqn.runs.online_settings import Online
from offline_dqn.schema import Checked
from offline_dqn.settings import (
    Count,
    Learning,
    Machine,
    Names,
    Natural,
    Probability,
    Seed,
    UserPath,
)

EpisodeCount = Annotated[int, Field(ge=0, le=100_000)]


class Evaluation(Checked):
    episodes: EpisodeCount
    epsilon: Probability
    points: Count
    interim_episodes: EpisodeCount
    holdout: Annotated[float, Field(ge=0, lt=1)]
    target_return: float | None = None
    fqe: bool = False
    fqe_updates: Count | None = None

    @model_validator(mode="after")
    def _length_has_a_use(self) -> Self:
        if self.fqe_updates and not self.fqe:
            raise ValueError("eval.fqe_updates is the length of eval.fqe; add eval.fqe=true")
        return self


class Logging(Checked):
    every_updates: Count
    tensorboard: bool
    wandb: str | None


class TrainSettings(Learning, ImportHints):
    dataset: Names
    subset: Subset
    updates: Natural
    out: UserPath
    eval: Evaluation
    log: Logging
    online: Online
    start_from: UserPath | None = None
    keep_checkpoints: bool = True

    @model_validator(mode="after")
    def _learns(self) -> Self:
        if not (self.updates or self.online.steps):
            raise ValueError("updates=0 learns nothing; raise it, or add online.steps")
        return self


LOCAL_KEYS = frozenset(
    {"out", "device", "threads", "fast_paths", "checkpoint_seconds", "keep_checkpoints", "log"}
    | {"compile", "start_from", "dataset", "observations", *ImportHints.model_fields}
)
"""Settings that say where and how a run is done, or that the data's hash stands for."""


class SavedPolicy(Checked):
    """Which policy, and the user's own code for it."""

    policy: Annotated[str, BeforeValidator(str)]
    algorithm: str | None
    network: str | None


class ExportSettings(SavedPolicy):
    checkpoint: Natural | None
    game: str | None
    out: UserPath
    overwrite: bool


class EvaluateSettings(SavedPolicy, Machine, ImportHints):
    checkpoint: Natural | Literal["all"] | None
    episodes: EpisodeCount
    epsilon: Probability | None
    seed: Seed | None
    target_return: float | None
    video: UserPath | None
    overwrite: bool
    dataset: Names | None
    fqe_updates: Count | None
    fast_paths: bool

    @model_validator(mode="after")
    def _every_key_has_a_use(self) -> Self:
        if not self.episodes and (self.video or not self.dataset):
            raise ValueError("episodes=0 plays nothing; raise it, or give a dataset and no video")
        if self.video and self.checkpoint == "all":
            raise ValueError("a video shows one policy; name one checkpoint, or leave video out")
        for key in ("epsilon", "target_return"):
            if getattr(self, key) is not None and not self.episodes:
                raise ValueError(f"{key} is for playing; raise episodes, or leave {key} out")
        for key in ("rewards", "fqe_updates"):
            if getattr(self, key) is not None and not self.dataset:
                raise ValueError(f"{key} is about a dataset; add dataset, or leave {key} out")
        return self
