"""`fit`: one offline run from Python, with the settings of the `train` command."""

from pathlib import Path
from typing import Any, NamedTuple

from offline_dqn.agents.algorithm import Algorithm
from offline_dqn.agents.policy import Policy, load_policy
from offline_dqn.agents.registry import SWITCHES
from offline_dqn.cli.config import compose
from offline_dqn.data.dataset import Dataset
from offline_dqn.runs.settings import TrainSettings
from offline_dqn.training.offline import train
from offline_dqn.training.plan import plan_run


class Run(NamedTuple):
    folder: Path
    result: dict[str, Any]
    """The content of `result.json`."""
    policy: Policy

    @property
    def score(self) -> float | None:
        return self.result["score"]


def fit(
    dataset: str | Path | Dataset | list[str | Path | Dataset],
    algo: str | type[Algorithm] = "cql",
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train, or resume, or just load, the run that these settings describe.

    Nested keys are dictionaries, as in `eval={"episodes": 0}`. The algorithm's own settings
    need no prefix: `alpha=0.5` is `algo.alpha=0.5`.
    """
    sources = dataset if isinstance(dataset, list) else [dataset]
    names = [str(source.path if isinstance(source, Dataset) else source) for source in sources]
    kind = None if isinstance(algo, str) else algo
    choices: dict[str, Any] = {
        key: settings[key] for key in ("recipe", "experiment") if key in settings
    }
    choices["algo"] = "dqn" if kind else algo
    own = kind.model_fields if kind else compose("train", choices)["algo"]
    given = {
        f"algo.{key}" if key in own and key not in SWITCHES else key: (
            str(value) if isinstance(value, Path) else value
        )
        for key, value in settings.items()
    }
    named = {"algo.name": kind.__name__.lower()} if kind else {}
    config = compose("train", given | choices | named) | {"dataset": names}
    plan = plan_run(TrainSettings.check(config), kind)
    result = train(plan, show_progress=progress)
    return Run(plan.folder.path, result, load_policy(plan.folder.path, algorithm=kind))
