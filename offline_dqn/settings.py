"""The type and range of every setting. Defaults and their sources are in `conf/`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from offline_dqn.atari.games import game_id
from offline_dqn.data.cards import policy_path
from offline_dqn.data.limits import MAX_TRANSITIONS
from offline_dqn.errors import nearest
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
PolicyPath = Annotated[Path, BeforeValidator(lambda source: policy_path(str(source)))]
Game = Annotated[str, AfterValidator(game_id)]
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


class Subset(Checked):
    fraction: Share
    pick: Literal["spread", "first", "last", "best"]
    seed: Seed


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


class ImportHints(Checked):
    """What a foreign log may not say about itself."""

    game: Game | None
    protocol: str | dict[str, Any] | None
    rewards: Literal["raw", "clipped"] | None

    @property
    def hints(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ImportHints.model_fields}


class TrainSettings(Learning, ImportHints):
    dataset: Names
    subset: Subset
    updates: Count
    out: UserPath
    eval: Evaluation
    log: Logging


class ConvertSettings(ImportHints):
    source: str
    out: UserPath
    to: Literal["hdf5", "minari", "actions"]
    overwrite: bool


class DescribeSettings(ImportHints):
    dataset: str
    plot: UserPath | None


class VerifySettings(ImportHints):
    dataset: str
    replay: bool


class PolicyChoice(Checked):
    policy: PolicyPath
    algorithm: str | None


class EvaluateSettings(PolicyChoice, Machine):
    episodes: Annotated[int, Field(ge=0, le=100_000)]
    epsilon: Probability
    seed: Seed
    video: UserPath | None
    overwrite: bool
    dataset: Names | None
    fqe_updates: Count

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if not self.episodes and (self.video or not self.dataset):
            raise ValueError("episodes=0 plays nothing; raise it, or give a dataset and no video")
        return self


class ExportSettings(PolicyChoice):
    out: UserPath
    overwrite: bool


class ReportSettings(Checked):
    runs: Annotated[list[UserPath], OneOrMore, Field(min_length=1)]
    out: UserPath
    method: str | None
    baseline: str | None
    tuning_seeds: Annotated[list[Seed], OneOrMore]
    figures: Literal["svg", "pdf"]


class QuickstartSettings(Machine):
    out: UserPath
    seeds: Annotated[list[Seed], OneOrMore, Field(min_length=1)]
    updates: Count | None
    eval: dict[str, Natural]
