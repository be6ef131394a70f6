"""Real play from format1.h5, and ways to save it again."""

from functools import cache

import h5py
import numpy as np
from support import STORED

from offline_dqn import load_dataset
from offline_dqn.convert import ConvertSettings, convert

HINTS = {"game": "breakout", "protocol": "sticky"}
STEPS = ["observations", "actions", "rewards", "terminal"]


@cache
def played():
    """Random Breakout, with rewards, game overs and timeouts."""
    return list(load_dataset(STORED / "format1.h5").episodes())


def arrays_of(episodes):
    lasts = [np.arange(len(each)) == len(each) - 1 for each in episodes]
    ends = np.concatenate(lasts)
    terminals = np.concatenate([last & e.terminal for last, e in zip(lasts, episodes, strict=True)])
    steps = {name: np.concatenate([getattr(e, name) for e in episodes]) for name in STEPS[:3]}
    return steps | {"terminals": terminals, "timeouts": ends & ~terminals}


def next_frames(episodes):
    return np.concatenate([[*each.observations[1:], each.final_observation] for each in episodes])


def stacks_of(frames):
    padded = np.concatenate([np.zeros((3, 84, 84), np.uint8), frames])
    return np.stack([padded[k : len(padded) - 3 + k] for k in range(4)], 1)


def save(path, arrays):
    arrays = {name: values for name, values in arrays.items() if values is not None}
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)
    return path


def notes_of(dataset):
    return "\n".join(dataset.header.provenance["notes"])


def assert_all_happened(found, episodes):
    """Each imported episode is a run of consecutive steps of a real one, with its true ending."""
    real = [
        (each.observations.tobytes() + each.final_observation.tobytes(), each) for each in episodes
    ]
    for piece in found:
        final = piece.final_observation
        frames = piece.observations.tobytes() + (b"" if final is None else final.tobytes())
        size = piece.observations[0].nbytes
        assert any(
            whole[start * size :].startswith(frames)
            and np.array_equal(each.actions[start : start + len(piece)], piece.actions)
            for whole, each in real
            for start in range(len(each) - len(piece) + 1)
            if np.array_equal(each.observations[start], piece.observations[0])
        )


def run_convert(source, **keys):
    defaults = {"source": str(source), "to": "hdf5", "steps": None, "overwrite": False}
    convert(ConvertSettings.check(defaults | keys))
