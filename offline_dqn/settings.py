"""The type and range of the settings that every learner has. Their defaults are in `conf/`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from offline_dqn.envs.environment import Observations
from offline_dqn.envs.protocol import ATARI_OBSERVATIONS
from offline_dqn.files import user_path
from offline_dqn.schema import Checked

Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Probability = Annotated[float, Field(ge=0, le=1)]
Share = Annotated[float, Field(gt=0, le=1)]
UserPath = Annotated[Path, AfterValidator(user_path)]
OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Names = Annotated[list[str], OneOrMore, Field(min_length=1)]


class Machine(Checked):
    device: Literal["auto", "cpu", "cuda"]
    threads: Annotated[int, Field(ge=1, le=1024)] | Literal["auto"]


class Architecture(Checked):
    network: Literal["nature", "small", "impala"]
    centre_small: bool
    dueling: bool
    head: Literal["scalar", "quantile", "rem", "c51", "hl_gauss"]
    loss: Literal["huber", "mse"]
    quantiles: Annotated[int, Field(ge=1, le=10_000)]
    rem_members: Annotated[int, Field(ge=1, le=10_000)]
    bins: Annotated[int, Field(ge=2, le=10_000)]
    max_value: Positive
    observations: Observations = ATARI_OBSERVATIONS
    """Taken from the environment; no key sets it."""

    @model_validator(mode="after")
    def _loss_suits_head(self) -> Self:
        if self.loss == "mse" and self.head not in ("scalar", "rem"):
            raise ValueError(f"head={self.head} has a loss of its own, not mse; set loss=huber")
        return self

    @property
    def architecture(self) -> "Architecture":
        return Architecture(**{name: getattr(self, name) for name in Architecture.model_fields})


class Optimizer(Checked):
    name: Literal["adam", "rmsprop"]
    lr: Positive
    final_lr_fraction: Probability
    eps: Positive


class TargetUpdate(Checked):
    sync_updates: Count
    tau: Share | None


class Priorities(Checked):
    enabled: bool
    exponent: Probability
    importance_start: Probability


class Learning(Architecture, Machine):
    """What online and offline learning have in common."""

    recipe: str
    seed: Seed
    algo: dict[str, Any]
    double: bool
    dr3: NonNegative
    n_step: Annotated[int, Field(ge=1, le=1000)]
    gamma: Probability
    batch_size: Annotated[int, Field(ge=1, le=65_536)]
    shift_pixels: Annotated[int, Field(ge=0, le=42)]
    optimizer: Optimizer
    target: TargetUpdate
    prioritized: Priorities
    checkpoint_seconds: NonNegative
    fast_paths: bool = True
    precision: Literal["auto", "float32", "bfloat16"] = "float32"
    given: frozenset[str] = Field(default=frozenset(), exclude=True)
    """The dotted keys that the user set, as against those left at their defaults."""
