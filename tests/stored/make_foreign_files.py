"""Writes the episodes of format1.h5 with d3rlpy's or Dopamine's own code, for foreign.tar.xz.

Run as `python make_foreign_files.py d3rlpy|dopamine FOLDER`, in an environment that has that
package, h5py and NumPy: d3rlpy 0.91 and 1.1.1 (on Python 3.8) and 2.8.1, and dopamine-rl 4.1.2
with gin-config and absl-py. Only the module that writes the files is imported.
"""

import importlib
import importlib.util
import sys
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from unittest.mock import MagicMock

import h5py
import numpy as np

with h5py.File(Path(__file__).with_name("format1.h5"), "r") as file:
    NAMES = ("observations", "actions", "rewards", "terminals", "timeouts")
    frames, actions, rewards, terminals, timeouts = (file[name][:] for name in NAMES)
    finals = file["episodes/final_observation"][:]


def import_alone(name):
    """Import a module without running its packages' `__init__` files."""
    parts = name.split(".")
    root = Path(importlib.util.find_spec(parts[0]).origin).parent
    for depth in range(1, len(parts)):
        package = sys.modules[".".join(parts[:depth])] = ModuleType(".".join(parts[:depth]))
        package.__path__ = [str(root.joinpath(*parts[1:depth]))]
    return importlib.import_module(name)


def write_d3rlpy(folder):
    release = version("d3rlpy")
    path = folder / f"d3rlpy-{release}.h5"
    if release.startswith("2"):
        with path.open("w+b") as out:
            dataset = importlib.import_module("d3rlpy.dataset").MDPDataset
            dataset(frames[:, None], actions, rewards, terminals, timeouts).dump(out)
        return
    sys.modules["d3rlpy.logger"] = MagicMock()
    columns = [frames, actions, rewards, terminals, terminals | timeouts]
    if release.startswith("0"):  # a row for the final frame, and each reward on arrival
        after = np.flatnonzero(columns[4]) + 1
        none = np.zeros_like(terminals)
        columns = [
            np.insert(frames, after, finals, axis=0),
            np.insert(actions, after, 0),
            np.insert(rewards, np.append(0, after[:-1]), 0),
            np.insert(none, after, terminals[after - 1]),
            np.insert(none, after, True),
        ]
    dataset = import_alone("d3rlpy.dataset").MDPDataset
    dataset(columns[0][:, None], *columns[1:], discrete_action=True).dump(str(path))


def write_dopamine(folder):
    sys.modules["tensorflow"] = tensorflow = MagicMock()
    tensorflow.io.gfile.GFile = open
    ring = import_alone("dopamine.tf.replay_memory.circular_replay_buffer").OutOfGraphReplayBuffer
    logs, checkpoints = folder / "Breakout" / "1" / "replay_logs", folder / "checkpoints"
    logs.mkdir(parents=True)
    checkpoints.mkdir()
    logged, ordinary, saved = ring((84, 84), 4, 100, 1), ring((84, 84), 4, 300, 1), 0
    for *step, terminal, timeout in zip(frames, actions, rewards, terminals, timeouts):  # noqa: B905
        ordinary.add(*step, terminal, episode_end=timeout)
        logged.add(*step, terminal or timeout)
        if logged.cursor() == 99:  # when google-research/batch_rl saves
            logged.save(str(logs), saved)
            saved += 1
    logged.add_count = np.array(logged.cursor())  # and how it saves a run's last file
    logged.save(str(logs), saved)
    ordinary.save(str(checkpoints), 7)
    for newer in logs.glob("episode_end_indices*"):  # the DQN Replay Dataset predates these
        newer.unlink()


if __name__ == "__main__":
    {"d3rlpy": write_d3rlpy, "dopamine": write_dopamine}[sys.argv[1]](Path(sys.argv[2]))
