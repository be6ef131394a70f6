"""The settings of `train`."""

from typing import Annotated

from pydantic import Field

from offline_dqn.data.selection import Subset
from offline_dqn.formats.hints import ImportHints
from offline_dqn.schema import Checked
from offline_dqn.settings import Count, Learning, Names, Probability, UserPath


class Evaluation(Checked):
    episodes: Annotated[int, Field(ge=0, le=100_000)]
    epsilon: Probability
    points: Count
    interim_episodes: Annotated[int, Field(ge=0, le=100_000)]
    holdout: Annotated[float, Field(ge=0, lt=1)]


class Logging(Checked):
    every_updates: Count
    tensorboard: bool
    wandb: str | None


class TrainSettings(Learning, ImportHints):
    dataset: Names
    subset: Subset
    updates: Count
    out: UserPath
    eval: Evaluation
    log: Logging
