"""What `collect start_from` takes over: a policy, and how and on what it was trained."""

from contextlib import suppress
from typing import Any

from torch import nn

from offline_dqn.agents.algorithm import Algorithm
from offline_dqn.agents.dqn import DQN
from offline_dqn.agents.policy import Policy
from offline_dqn.agents.registry import BUILT_IN
from offline_dqn.data.selection import Selection
from offline_dqn.errors import UserError
from offline_dqn.formats.hints import ImportHints
from offline_dqn.runs.extension import given_episodes, training_data
from offline_dqn.runs.policies import PolicyFile
from offline_dqn.schema import flattened
from offline_dqn.storage.dataset_file import DatasetFile
from offline_dqn.training.collect_settings import CollectSettings

_INHERITED = {
    *("n_step", "batch_size", "shift_pixels", "precision", "optimizer", "target", "prioritized"),
    "returns_stop_at_lost_life",
}


class Heritage:
    """Files supply plain values here, never code."""

    def __init__(self, file: PolicyFile, policy: Policy) -> None:
        self._policy, self._file, self._run = policy, file.path, file.run
        self._config = self._read_config()

    @property
    def hints(self) -> dict[str, Any]:
        """What the run was told about its data."""
        return {key: self._config.get(key) for key in ImportHints.model_fields}

    def passed_to(self, settings: CollectSettings) -> CollectSettings:
        """The policy's own settings, but for the keys that were given."""
        theirs = self._policy.architecture
        for key, value in theirs:
            if key in settings.given and getattr(settings, key) != value:
                raise UserError(f"{settings.start_from} has {key}={value}; leave {key} out")
        settings = settings.model_copy(update=dict(theirs))
        if "recipe" not in settings.given:
            kept = _INHERITED - ({"prioritized"} if settings.prioritized.enabled else set())
            values = flattened(self._config).items()
            inherited = {key: value for key, value in values if key.partition(".")[0] in kept}
            settings = settings.with_defaults(inherited | {"gamma": self._policy.gamma})
        return self._with_algorithm(settings)

    def trained_part_of(self, whole: Selection) -> Selection:
        """The episodes that the run learned from, if this is its data."""
        if self._run is None:
            return whole
        hashes = whole.source_hash, given_episodes(self._run, whole).content_hash  # formats 1 and 2
        is_its_data = self._run.record["dataset_hash"] in hashes
        return training_data(self._run, whole) if is_its_data else whole

    def give_weights_to(self, network: nn.Module, algo: str) -> None:
        try:
            network.load_state_dict(self._policy.network.state_dict())
        except RuntimeError:
            raise UserError(
                f"{self._file} has another kind of network than algo={algo}; leave algo out"
            ) from None

    def _with_algorithm(self, settings: CollectSettings) -> CollectSettings:
        algorithm = self._policy.algorithm
        kind = type(algorithm)
        own: dict[str, Any] = {"name": kind.__name__.lower()}
        asked = BUILT_IN.get(settings.algo["name"], Algorithm)
        if "algo" in settings.given and (asked is not kind or "source" in settings.algo):
            shared = DQN.model_fields.keys() & asked.model_fields.keys()
            return settings.with_defaults({k: v for k, v in algorithm if k in shared and v})
        if kind is Algorithm:
            raise UserError(
                f"{settings.start_from} was trained by your own algorithm; add "
                "algorithm=FILE.py:Class to go on with it, or algo=dqn"
            )
        if kind not in BUILT_IN.values():
            own["source"] = settings.algorithm
        given = {k: v for k, v in settings.algo.items() if f"algo.{k}" in settings.given}
        settings = settings.model_copy(update={"algo": own | algorithm.model_dump() | given})
        return settings.with_defaults({"double": None, "dr3": None})

    def _read_config(self) -> dict[str, Any]:
        """A run's settings, or those of the collection that an agent file lies beside."""
        if self._run:
            return self._run.read_config() | {"returns_stop_at_lost_life": False}
        beside = self._file.with_name(self._file.name.removesuffix(".agent.pt") + ".h5")
        with suppress(UserError):  # an agent may travel alone
            provenance = DatasetFile(beside).header.provenance
            if provenance.get("weights_sha256") == self._policy.weights_sha256:
                return dict(provenance.get("settings", {}))
        return {}
