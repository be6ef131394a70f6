"""Format 1 of the dataset file: its arrays and its content hash."""

import hashlib
from typing import NamedTuple

import h5py
import numpy as np

from offline_dqn.envs.protocol import FRAME_SHAPE, Protocol
from offline_dqn.files import json_sha256
from offline_dqn.storage.episode import EndReason

FORMAT_VERSION = 1


class Column(NamedTuple):
    dtype: np.dtype
    row_shape: tuple[int, ...] = ()
    chunk_rows: int = 16_384


_END_REASON = h5py.enum_dtype({reason.name.lower(): reason.value for reason in EndReason}, "u1")

COLUMNS = {
    "observations": Column(np.dtype("u1"), FRAME_SHAPE, 256),
    "actions": Column(np.dtype("u1")),
    "rewards": Column(np.dtype("<f4")),
    "terminals": Column(np.dtype(bool)),
    "timeouts": Column(np.dtype(bool)),
    "episodes/final_observation": Column(np.dtype("u1"), FRAME_SHAPE, 16),
    "episodes/has_final_observation": Column(np.dtype(bool)),
    "episodes/emulator_seed": Column(np.dtype("<i8")),
    "episodes/end_reason": Column(_END_REASON),
    "episodes/start_step": Column(np.dtype("<i8")),
}


class ContentHash:
    """SHA-256 of the protocol and of each decoded array, however the rows are fed in."""

    def __init__(self, protocol: Protocol) -> None:
        self._protocol = protocol
        self._arrays = {name: hashlib.sha256() for name in COLUMNS}

    def update(self, name: str, rows: np.ndarray) -> None:
        self._arrays[name].update(np.ascontiguousarray(rows, COLUMNS[name].dtype).data)

    def hexdigest(self) -> str:
        arrays = {name: digest.hexdigest() for name, digest in self._arrays.items()}
        return json_sha256({"protocol": self._protocol.identity(), **arrays})
