"""Proof that a dataset is intact, and that the emulator really gives what it holds."""

import numpy as np

from offline_dqn.errors import UserError
from offline_dqn.progress import progress_bar
from offline_dqn.storage.dataset_file import DatasetFile
from offline_dqn.storage.episode import Episode
from offline_dqn.storage.playback import Script, replay


def verify(dataset: DatasetFile, with_emulator: bool = True) -> bool:
    """Raise on the first fault. Returns whether the dataset could be replayed as well as hashed."""
    script = Script.of(dataset) if with_emulator else None
    if script is not None:  # first, since it can say where an edit is and the hash cannot
        for index, replayed in replay(script):
            [logged] = dataset.episodes([index])
            if difference := _first_difference(logged, replayed):
                step, what = difference
                raise UserError(
                    f"{dataset.path}: episode {index}, step {step}: {what} "
                    "differs from the emulator's"
                )
    with progress_bar("hashing", len(dataset), "steps", delay=2) as bar:
        for episode in dataset.hashed_episodes():
            bar.update(len(episode))
    return script is not None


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
