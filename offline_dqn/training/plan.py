"""What an offline run is: its settings, data and code, checked, and the folder that they name."""

import re
from dataclasses import dataclass
from typing import Any

from filelock import FileLock

from offline_dqn.agents.algorithm import Algorithm
from offline_dqn.agents.registry import build_algorithm, code_identity
from offline_dqn.data.dataset import Dataset
from offline_dqn.data.loading import load_dataset
from offline_dqn.data.selection import Selection
from offline_dqn.files import json_sha256
from offline_dqn.runs.folder import LOCAL_KEYS, RunFolder
from offline_dqn.runs.settings import TrainSettings
from offline_dqn.training.hardware import choose_device
from offline_dqn.training.trackers import check_trackers

_HASH_DIGITS = 12


@dataclass(frozen=True)
class Plan:
    settings: TrainSettings
    algorithm: Algorithm
    data: Selection
    held_out: Selection | None
    folder: RunFolder
    record: dict[str, Any]

    def create_folder(self) -> None:
        """From here on the run shows in reports, if only as not started."""
        self.folder.path.mkdir(parents=True, exist_ok=True)
        if not self.folder.plan.exists():
            with FileLock(self.folder.path / ".creating.lock"):
                config = self.settings.model_dump(mode="json") | {"algo": self._algo_as_used()}
                self.folder.describe(config, self.record)

    def _algo_as_used(self) -> dict[str, Any]:
        return self.settings.algo | self.record["settings"]["algo"]


def plan_run(
    settings: TrainSettings,
    kind: type[Algorithm] | None = None,
    opened: dict[str, Dataset] | None = None,
) -> Plan:
    """`opened` lets the runs of a sweep share the datasets that they have in common."""
    choose_device(settings)
    check_trackers(settings.log)
    algorithm = build_algorithm(settings, kind)
    opened = {} if opened is None else opened
    keys = {f"{name} {settings.hints}": name for name in settings.dataset}
    for key in keys.keys() - opened.keys():
        opened[key] = load_dataset(keys[key], **settings.hints)
    whole = Selection([opened[key] for key in keys])
    data = subset = whole.subset(settings.subset)
    held_out = None
    if settings.eval.holdout:
        data, held_out = subset.hold_out(settings.eval.holdout, settings.subset.seed)

    name = str(settings.algo["name"])
    algo = {"name": name, **algorithm.model_dump(mode="json", exclude={"double", "dr3"})}
    identity = {
        "settings": settings.model_dump(
            mode="json", exclude={*LOCAL_KEYS, "observations", "precision"}
        )
        | {"algo": algo},
        "dataset_hash": data.content_hash,
        "code": code_identity(algorithm),
    }
    run_id = json_sha256(identity)[:_HASH_DIGITS]
    label = re.sub(r"[^\w.+-]+", "_", f"{data.name[:40]}-{name[:30]}-seed{settings.seed}")
    # The same data under another file name is still the same run.
    path = next(settings.out.glob(f"*-{run_id}"), settings.out / f"{label}-{run_id}")
    record = {
        "run_id": run_id,
        "dataset": data.name,
        "game": data.header.protocol.game,
        "protocol": data.header.protocol.identity(),
        "whole": {"transitions": whole.transitions, "behaviour_score": whole.behaviour_score},
        "subset": {"transitions": subset.transitions, "behaviour_score": subset.behaviour_score},
        "training_transitions": data.transitions,
        **_origin(data.datasets),
        **identity,
    }
    return Plan(settings, algorithm, data, held_out, RunFolder(path), record)


def _origin(datasets: list[Dataset]) -> dict[str, Any]:
    """What kind of data this is, and how well the agent that logged it ended up playing."""
    if len(datasets) > 1:
        return {"data_kind": "mixture", "online_score": None}
    provenance = datasets[0].header.provenance
    kinds = {"online": "replay", "saved": "fixed policy", "random": "random"}
    kinds |= {"Dopamine": "replay", "RL Unplugged": "replay"}
    return {
        "data_kind": kinds.get(
            str(provenance.get("policy") or provenance.get("format")), "imported"
        ),
        "online_score": provenance.get("final_score"),
    }
