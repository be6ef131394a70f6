"""The settings of online learning, which `collect` and `train online.steps=N` share."""

from typing import Annotated

from pydantic import Field

from offline_dqn.schema import Checked
from offline_dqn.settings import Count, Natural, Positive, Probability
from offline_dqn.storage.limits import MAX_TRANSITIONS


class Exploration(Checked):
    start: Probability | None
    end: Probability
    decay_steps: Count


class Online(Checked):
    steps: Annotated[int, Field(ge=0, le=MAX_TRANSITIONS)]
    emulators: Annotated[int, Field(ge=1, le=1024)]
    exploration: Exploration
    replay_capacity: Annotated[int, Field(ge=1, le=100_000_000)]
    warmup_steps: Natural
    steps_per_update: Positive
    dataset_share: Probability
