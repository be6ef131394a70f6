"""Our side of the conversation with a peer's process."""

import json
import subprocess
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from benchmarks.environments import WORK
from offline_dqn import load_dataset


class Peer:
    def __init__(self, name: str, python: Path) -> None:
        self.name, self.version = name, ""
        self._log = WORK / f"{name}.log"
        script = Path(__file__).parent / "peers" / f"with_{name}.py"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [python, script],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        assert self._process.stdout
        self._process.stdout.readline()  # its imports must be over before anything is timed

    def rate(self, case: str, dataset: Path, threads: int, seconds: float, **options: Any) -> float:
        job = {
            "case": case,
            "data": str(_as_arrays(dataset)),
            "game": load_dataset(dataset).header.protocol.game,
            "threads": threads,
            "seconds": seconds,
            "warm_up": 3,
            "device": "cpu",
        }
        assert self._process.stdin and self._process.stdout
        print(json.dumps(job | options), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        if not line:
            raise RuntimeError(f"{self.name} failed; see {self._log}")
        answer = json.loads(line)
        self.version = answer["version"]
        return float(answer["rate"])


def _as_arrays(dataset: Path) -> Path:
    path = WORK / f"{load_dataset(dataset).content_hash[:16]}.npz"
    if not path.exists():
        with h5py.File(dataset) as file:
            names = ("observations", "actions", "terminals", "timeouts")
            np.savez(
                path,
                rewards=file["rewards"][:].clip(-1, 1),
                num_actions=file.attrs["num_actions"],
                **{name: file[name][:] for name in names},
            )
    return path
