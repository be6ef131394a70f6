"""Proof that a dataset is intact, and that the emulator really gives what it holds."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from offline_dqn.storage.dataset_file import DatasetFile
from offline_dqn.storage.episode import Episode
from offline_dqn.storage.playback import MismatchError, Script, replay, with_either_resize
from offline_dqn.storage.writer import write_dataset


def verify(dataset: DatasetFile, with_emulator: bool = True) -> bool:
    """Raise on the first fault. Returns whether the dataset could be replayed as well as hashed."""
    script = Script.of(dataset) if with_emulator else None
    if script is not None:  # first, since it can say where an edit is and the hash cannot
        with_either_resize(script.environment, partial(_compare, dataset, script))
    dataset.check_hash()
    return script is not None


def keep_edits(dataset: DatasetFile, out: Path) -> None:
    """Write a file that was edited on purpose as a dataset of its own, with its own hash."""
    provenance = {"made_by": "editing", "edited_from": dataset.stated_hash}
    if reason := dataset.header.provenance.get("cannot_score"):
        provenance["cannot_score"] = reason
    with write_dataset(out, dataset.header.model_copy(update={"provenance": provenance})) as file:
        for episode in dataset.episodes():
            file.add(replace(episode, emulator_seed=-1))  # no emulator gives it any more


def _compare(dataset: DatasetFile, script: Script, opencv: bool) -> None:
    for index, replayed in replay(script, opencv=opencv):
        [logged] = dataset.episodes([index])
        if difference := _first_difference(logged, replayed):
            step, what = difference
            raise MismatchError(
                f"{dataset.path}: episode {index}, step {step}: {what} differs from the emulator's"
            )


def _first_difference(logged: Episode, replayed: Episode) -> tuple[int, str] | None:
    steps = len(replayed)
    frames = (logged.observations[:steps] != replayed.observations).reshape(steps, -1).any(1)
    found = [
        (int(differs.argmax()), what)
        for what, differs in (
            ("the frame", frames),
            ("the reward", logged.rewards[:steps] != replayed.rewards),
        )
        if differs.any()
    ]
    if found:
        return min(found)
    if (len(logged), logged.terminal, logged.end_reason) != (
        steps,
        replayed.terminal,
        replayed.end_reason,
    ):
        return steps - 1, "the ending"
    if not np.array_equal(logged.final_observation, replayed.final_observation):  # type: ignore[arg-type]
        return steps - 1, "the final frame"
    return None
