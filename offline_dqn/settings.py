"""The type and range of the settings that every learner has. Their defaults are in `conf/`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from offline_dqn.envs.environment import Observations
from offline_dqn.envs.protocol import ATARI_OBSERVATIONS
from offline_dqn.errors import unknown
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


NETWORKS = ("small", "nature", "dopamine", "impala")
CLIPPED_VALUE_LIMIT = 10.0


def _network(name: str) -> str:
    """One of ours, or `FILE.py:Class`, which must mean the same from any folder."""
    file, _, kind = name.rpartition(":")
    if file:
        return f"{user_path(file).resolve()}:{kind}"
    if name.endswith(".py"):
        raise ValueError(f"name the class too, as in network={name}:Class")
    if name not in NETWORKS:
        raise unknown("network", name, (*NETWORKS, "FILE.py:Class"))
    return name


class Machine(Checked):
    device: Literal["auto", "cpu", "cuda"]
    threads: Annotated[int, Field(ge=1, le=1024)] | Literal["auto"]


class Architecture(Checked):
    network: Annotated[str, AfterValidator(_network)]
    centre_small: bool
    dueling: bool
    head: Literal["scalar", "quantile", "iqn", "rem", "c51", "hl_gauss"]
    loss: Literal["huber", "mse"]
    quantiles: Annotated[int, Field(ge=1, le=10_000)]
    rem_members: Annotated[int, Field(ge=1, le=10_000)]
    bins: Annotated[int, Field(ge=2, le=10_000)]
    max_value: Positive | None
    iqn_samples: Annotated[int, Field(ge=1, le=1000)] = 64
    noisy: bool = False
    observations: Observations = ATARI_OBSERVATIONS
    """Taken from the environment; no key sets it."""

    @model_validator(mode="after")
    def _loss_suits_head(self) -> Self:
        if self.loss == "mse" and self.head not in ("scalar", "rem"):
            raise ValueError(f"head={self.head} has a loss of its own, not mse; set loss=huber")
        return self

    @property
    def has_own_network(self) -> bool:
        return self.network not in NETWORKS

    @property
    def network_name(self) -> str:
        """`network` without the place of a user's file, which is no part of a run's identity."""
        return (
            f"FILE.py:{self.network.rpartition(':')[2]}" if self.has_own_network else self.network
        )

    @property
    def value_limit(self) -> float:
        return self.max_value or CLIPPED_VALUE_LIMIT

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
    double: bool | None
    dr3: NonNegative | None
    n_step: Annotated[int, Field(ge=1, le=1000)] | None
    gamma: Probability
    batch_size: Annotated[int, Field(ge=1, le=65_536)]
    shift_pixels: Annotated[int, Field(ge=0, le=42)]
    optimizer: Optimizer
    target: TargetUpdate
    prioritized: Priorities
    checkpoint_seconds: NonNegative
    fast_paths: bool = True
    precision: Literal["auto", "float32", "bfloat16"] = "float32"
    compile: bool = False
    published_for: list[str] | None = None
    given: frozenset[str] = Field(default=frozenset(), exclude=True)
    """The dotted keys that the user set, as against those left at their defaults."""

    @property
    def steps_in_a_return(self) -> int:
        """Only Atari has been tuned. Elsewhere, one step keeps the log's bias out of the target."""
        return self.n_step or (3 if self.observations == ATARI_OBSERVATIONS else 1)
