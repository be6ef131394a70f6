"""`fit`: one run from Python, with the settings of the `train` command."""

from pathlib import Path
from typing import Any, NamedTuple

from offline_dqn.agents.algorithm import Algorithm
from offline_dqn.agents.dqn import DQN
from offline_dqn.agents.own_code import source_of
from offline_dqn.agents.policy import Policy
from offline_dqn.agents.registry import BUILT_IN
from offline_dqn.cli.config import compose
from offline_dqn.data.loading import load_dataset
from offline_dqn.data.selection import Selection
from offline_dqn.errors import UserError
from offline_dqn.formats.hints import ImportHints
from offline_dqn.runs.extension import settings_of
from offline_dqn.runs.policies import load_policy
from offline_dqn.runs.settings import TrainSettings
from offline_dqn.training.offline import train
from offline_dqn.training.plan import plan_run


class Fitted(NamedTuple):
    folder: Path
    result: dict[str, Any]
    """The content of `result.json`."""
    policy: Policy

    @property
    def score(self) -> float | None:
        return self.result["score"]


def fit(
    dataset: Any = None,
    algo: str | type[Algorithm] | None = None,
    progress: bool = True,
    **settings: Any,
) -> Fitted:
    """Train, or resume, or just load, the run that these settings describe.

    `dataset` is whatever `load_dataset` takes, a list of those, or a selection of episodes.
    Nested keys are dictionaries, as in `eval={"episodes": 0}`. The algorithm's own settings
    need no prefix: `alpha=0.5` is `algo.alpha=0.5`.
    """
    kind = algo if isinstance(algo, type) else None
    keys = _keys(algo, settings)
    data = None
    if dataset is not None:
        sources = dataset if isinstance(dataset, list | tuple) else [dataset]
        if all(isinstance(source, str | Path) for source in sources):
            keys["dataset"] = [str(source) for source in sources]
        else:
            hints = {key: keys.get(key) for key in ImportHints.model_fields}
            data = Selection([_opened(source, hints) for source in sources])
            keys["dataset"] = [str(each.path) for each in data.datasets]
    plan = plan_run(TrainSettings.check(compose("train", keys)), kind, data=data)
    result = train(plan, show_progress=progress)
    policy = load_policy(
        plan.folder.path, algorithm=type(plan.algorithm), network=plan.own_code.get("network")
    )
    return Fitted(plan.folder.path, result, policy)


def _opened(source: Any, hints: dict[str, Any]) -> Any:
    if not isinstance(source, Selection):
        return load_dataset(source, **hints)
    if any(hints.values()):
        raise UserError(f"give {', '.join(hints)} to load_dataset, before you select episodes")
    return source


def _keys(algo: str | type[Algorithm] | None, settings: dict[str, Any]) -> dict[str, Any]:
    """The keys that the command would be given."""
    keys = {key: str(it) if isinstance(it, Path) else it for key, it in settings.items()}
    for key, value in {"algo": algo, "network": keys.get("network")}.items():
        if not isinstance(value, str | type | None):
            raise UserError(f"{key} takes a name or a class, not an instance of one")
    if isinstance(network := keys.get("network"), type):
        keys["network"] = source_of(network)
    if isinstance(algo, type):
        keys |= {"algo": "own", "algo.name": algo.__name__.lower()}
        own = set(algo.model_fields)
    else:
        keys |= {"algo": algo} if algo else {}
        of_run = settings_of(keys["start_from"])["algo"] if keys.get("start_from") else {}
        own = set(BUILT_IN.get(algo or of_run.get("name", "cql"), Algorithm).model_fields)
    own -= set(DQN.model_fields)  # these have keys of their own
    return {f"algo.{key}" if key in own else key: value for key, value in keys.items()}
