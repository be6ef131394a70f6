"""What a run is: its settings, data and code, checked, and the folder that they name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch

from offline_dqn.agents.algorithm import Algorithm
from offline_dqn.agents.dqn import DQN
from offline_dqn.agents.effects import settings_as_used, unused_settings
from offline_dqn.agents.own_code import format_1_hash
from offline_dqn.agents.policy import Policy
from offline_dqn.agents.registry import BUILT_IN, build_algorithm, code_identity, is_ours
from offline_dqn.data.dataset import Dataset
from offline_dqn.data.loading import load_dataset
from offline_dqn.data.selection import Selection
from offline_dqn.errors import UserError
from offline_dqn.files import json_sha256, user_path, write_json
from offline_dqn.runs import extension
from offline_dqn.runs.folder import RunFolder, read_json
from offline_dqn.runs.identity import (
    FORMAT_1_KEYS,
    Origin,
    folder_of,
    inputs_of,
    run_id,
    with_effect,
)
from offline_dqn.runs.policies import PolicyFile
from offline_dqn.runs.settings import LOCAL_KEYS, Evaluation, TrainSettings
from offline_dqn.schema import flattened
from offline_dqn.storage.dataset_file import DatasetFile
from offline_dqn.storage.episode import Header
from offline_dqn.training.hardware import choose_device, choose_precision
from offline_dqn.training.online import check_can_learn_online
from offline_dqn.training.trackers import check_trackers
from offline_dqn.training.value_estimation import check_can_estimate

_DATA_KINDS = {"online": "replay", "saved": "fixed policy", "random": "random"}
_DATA_KINDS |= {"Dopamine": "replay", "RL Unplugged": "replay"}
_first_names: dict[tuple[Path, str], Path] = {}
"""A sweep plans all its runs before any has a folder, and may meet one dataset under two names."""


@dataclass(frozen=True)
class Plan:
    settings: TrainSettings
    algorithm: Algorithm
    data: Selection
    held_out: Selection | None
    folder: RunFolder
    record: dict[str, Any]
    """What `run.json` holds, if this plan creates it."""
    earlier: RunFolder | None = None
    """The run that this one goes on from."""
    given_episodes: dict[str, list[int]] | None = None
    """By dataset hash, where they were chosen in Python."""

    @property
    def pending(self) -> Literal["train", "evaluate"] | None:
        if not self.folder.finished:
            return "train"
        done = {
            "eval": Evaluation.check(self.folder.asked_evaluation()).model_dump(),
            "cannot_score": read_json(self.folder.result).get("cannot_score", []),
        }
        return None if done == self.scoring else "evaluate"

    @property
    def scoring(self) -> dict[str, Any]:
        """What decides the scores in `result.json`, and is kept beside them."""
        causes = [task["cannot_score"] for task in self.record["tasks"] if task["cannot_score"]]
        return {"eval": self.settings.eval.model_dump(), "cannot_score": causes}

    @property
    def total_updates(self) -> int:
        """For progress bars. That of an online phase is an estimate."""
        online = self.settings.online
        return self.settings.updates + int(online.steps / online.steps_per_update)

    @property
    def own_code(self) -> dict[str, str]:
        """The `algorithm` and `network` that are the user's, as `FILE.py:Class`."""
        sources = {"algorithm": self.settings.algo.get("source"), "network": self.settings.network}
        return {key: source for key, source in sources.items() if source and ":" in source}

    @property
    def idle_keys(self) -> set[str]:
        recorded = flattened(self.record["settings"])
        read = with_effect(recorded, unused_settings(self.settings, self.algorithm))
        idle = recorded.keys() - read.keys() - {"recipe", "published_for"}
        return {key for key in idle if not key.startswith("eval.")} - {"online.steps"}

    def notices(self) -> Iterator[str]:
        """What the user should know before the work starts."""
        if self.folder.finished:
            yield f"{self.folder.path} is trained already, so it is only evaluated"
            kept, points = len(self.folder.kept_policies()), self.settings.eval.points
            if kept < points and "eval.points" in self.settings.given:
                yield f"eval.points={points}, but it has kept only {kept} of its policies"
        elif self.earlier:
            yield extension.describe_extension(self.earlier, self.record["effective_settings"])
        online = self.settings.online
        if 0 < online.steps < online.warmup_steps + online.steps_per_update:
            yield "online.steps ends before the first online update; lower online.warmup_steps"
        if idle := sorted(self.settings.given & self.idle_keys):
            yield f"with these settings, there is no effect of {', '.join(idle)}"
        if self.settings.eval.episodes:
            yield from (f"will not be scored: {cause}" for cause in self.scoring["cannot_score"])

    def create_folder(self) -> None:
        """From here on the run shows in reports, if only as not started."""
        if not self.folder.plan.exists():
            self.folder.path.mkdir(parents=True, exist_ok=True)
            with self.folder.editing:
                if self.given_episodes:
                    write_json(self.folder.selection, self.given_episodes)
                self.folder.describe(self._config(), self.record)

    def write_config(self) -> None:
        self.folder.write_config(self._config())

    def load(self, file: PolicyFile, device: torch.device | str = "cpu") -> Policy:
        return file.load(device, type(self.algorithm), self.own_code.get("network"))

    def _config(self) -> dict[str, Any]:
        """With paths that hold in any working folder."""
        settings = self.settings
        return settings.model_dump(mode="json", exclude={"observations"}) | {
            "algo": settings.algo | self.record["settings"]["algo"],
            "dataset": [
                str(user_path(n)) if user_path(n).exists() else n for n in settings.dataset
            ],
        }


def plan_run(
    settings: TrainSettings,
    kind: type[Algorithm] | None = None,
    opened: dict[str, Dataset] | None = None,
    data: Selection | None = None,
) -> Plan:
    """`opened` lets a sweep's runs share datasets. `data` stands in for `settings.dataset`."""
    precision = choose_precision(settings, choose_device(settings))
    check_trackers(settings.log)
    earlier = extension.earlier_run(settings)
    if earlier and not (kind or "source" in settings.algo or settings.algo["name"] in BUILT_IN):
        raise UserError(f"{earlier.path} used your own class; give it to fit again, as algo")
    algorithm = build_algorithm(settings, kind)  # before the data, which may take minutes
    datasets = _open(settings, {} if opened is None else opened) if data is None else data.datasets
    whole = Selection(datasets)
    given = data or (extension.given_episodes(earlier, whole) if earlier else whole)
    data = subset = given.subset(**dict(settings.subset))
    held_out = None
    if settings.eval.holdout:
        data, held_out = subset.split(settings.eval.holdout, settings.subset.seed)
    algorithm = algorithm.adapted_to_data(data)
    settings = settings_as_used(settings, algorithm, data)
    _check_evaluation(settings, algorithm, data)
    if settings.online.steps:
        check_can_learn_online(algorithm, data)

    recorded, effective = _settings(settings.model_copy(update={"precision": precision}), algorithm)
    episodes = None
    if not given.is_whole:
        effective["subset.episodes"] = given.content_hash[:12]
        episodes = {dataset.content_hash: chosen.tolist() for dataset, chosen in given.parts()}
    origin = _origin(datasets, algorithm, settings)
    if earlier:
        extension.check_continues(earlier, origin, effective)
        effective |= extension.lineage(earlier, effective)
    identity = run_id(origin.dataset_hash, origin.code, effective)
    record = {
        "run_id": identity,
        **_task(whole, subset),
        "tasks": [_task(*each) for each in zip(whole.per_task(), subset.per_task(), strict=True)],
        "training_transitions": len(data),
        "inputs": inputs_of(settings.model_dump(mode="json")),
        "settings": recorded,
        "effective_settings": effective,
        "code": origin.code,
        "start_from": str(earlier.path) if earlier else None,
    }
    if earlier and origin.is_run(earlier.record, effective):
        folder, earlier = earlier, extension.needed_start(earlier)
    else:
        folder = RunFolder(
            folder_of(origin, effective, settings.out) or _new_path(record, settings)
        )
    return Plan(settings, algorithm, data, held_out, folder, record, earlier, episodes)


def _check_evaluation(settings: TrainSettings, algorithm: Algorithm, data: Selection) -> None:
    """Before the training that it would otherwise come after."""
    asked = settings.eval
    if asked.fqe:
        check_can_estimate(algorithm, data, settings.gamma, asked.fqe_updates)
    if asked.target_return is not None and "target_return" not in type(algorithm).model_fields:
        raise UserError("only algo=dt aims for a return; leave eval.target_return out")
    if asked.target_return is not None and len(data.environments) > 1:
        raise UserError("one eval.target_return cannot suit several games; use evaluate for each")


def _origin(datasets: list[DatasetFile], algorithm: Algorithm, settings: TrainSettings) -> Origin:
    hashes = [dataset.content_hash for dataset in datasets]
    return Origin(
        Selection(datasets).content_hash,
        code_identity(algorithm, settings.architecture),
        format_1_dataset_hash=hashes[0] if len(hashes) == 1 else json_sha256(hashes),
        format_1_code=code_identity(algorithm, settings.architecture, hash_of=format_1_hash),
        rewards_clipped=any(dataset.header.rewards_clipped for dataset in datasets),
    )


def _new_path(record: dict[str, Any], settings: TrainSettings) -> Path:
    label = f"{record['dataset'][:40]}-{str(settings.algo['name'])[:30]}-seed{settings.seed}"
    path = settings.out / re.sub(r"[^\w.+-]+", "_", f"{label}-{record['run_id']}")
    return _first_names.setdefault((settings.out, record["run_id"]), path)


def _open(settings: TrainSettings, opened: dict[str, Dataset]) -> list[DatasetFile]:
    keys = {f"{name} {settings.hints}": name for name in settings.dataset}
    for key in keys.keys() - opened.keys():
        opened[key] = load_dataset(keys[key], **settings.hints)
    return [opened[key] for key in keys]


def _settings(
    settings: TrainSettings, algorithm: Algorithm
) -> tuple[dict[str, Any], dict[str, Any]]:
    """All that `run.json` records, and by dotted key those that identify the run."""

    def dump(**options: Any) -> dict[str, Any]:
        # A field that a top-level key sets, such as `double`, is recorded there.
        own = algorithm.model_dump(mode="json", exclude=set(DQN.model_fields), **options)
        shared = settings.model_dump(mode="json", exclude=set(LOCAL_KEYS), **options)
        return shared | {
            "network": settings.network_name,
            "algo": {"name": settings.algo["name"], **own},
        }

    recorded = dump()
    counted = FORMAT_1_KEYS | flattened(dump(exclude_defaults=True)).keys()
    if not is_ours(type(algorithm)):
        counted |= {f"algo.{name}" for name in recorded["algo"]}
    dotted = {key: value for key, value in flattened(recorded).items() if key in counted}
    return recorded, with_effect(dotted, unused_settings(settings, algorithm))


def _task(whole: Selection, subset: Selection) -> dict[str, Any]:
    """What reports say of the data, for one game or for all of a run's."""
    headers = [dataset.header for dataset in whole.datasets]
    provenance = headers[0].provenance if len(headers) == 1 else {}
    origin = str(provenance.get("policy") or provenance.get("format"))
    return {
        "dataset": whole.name,
        "dataset_hash": whole.content_hash,
        "game": "+".join(environment.name for environment in whole.environments),
        "protocol": whole.environments[0].identity(),
        "whole": {"transitions": len(whole), "behaviour_score": whole.behaviour_score},
        "subset": {"transitions": len(subset), "behaviour_score": subset.behaviour_score},
        "data_kind": _DATA_KINDS.get(origin, "imported") if len(headers) == 1 else "mixture",
        "online_score": provenance.get("final_score"),
        "cannot_score": next((each.cannot_score for each in headers if each.cannot_score), None),
        "caveats": sorted({words for header in headers for words in _caveats(header)}),
    }


def _caveats(header: Header) -> Iterator[str]:
    if header.rewards_clipped:
        yield "its rewards are clipped"
    if header.lossy_frames:
        yield "its frames are lossy"
    if header.provenance.get("scored_on_newer_rom"):
        yield "it was played on an older ROM than it is scored on"
