"""The dataset file: its arrays, its attributes and its content hash."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import h5py
import numpy as np

from offline_dqn.envs.protocol import AnyEnvironment, Protocol
from offline_dqn.errors import UserError
from offline_dqn.files import json_sha256
from offline_dqn.storage.episode import EndReason, Episode, Header

NEWEST_FORMAT = 2
FRAME_COLUMNS = ("observations", "episodes/final_observation")
_CHUNK_BYTES = 2**21
_END_REASON = h5py.enum_dtype({reason.name.lower(): reason.value for reason in EndReason}, "u1")


class Column(NamedTuple):
    dtype: np.dtype
    row_shape: tuple[int, ...] = ()
    chunk_rows: int = 16_384


def columns(environment: AnyEnvironment) -> dict[str, Column]:
    frame = environment.observations.blank_frame()
    fitting = max(1, _CHUNK_BYTES // frame.nbytes)
    rows = min(2 ** (fitting.bit_length() - 1), 16_384)
    return {
        "observations": Column(frame.dtype, frame.shape, rows),
        "actions": Column(np.dtype("u1")),
        "rewards": Column(np.dtype("<f4")),
        "terminals": Column(np.dtype(bool)),
        "timeouts": Column(np.dtype(bool)),
        "episodes/final_observation": Column(frame.dtype, frame.shape, max(1, rows // 16)),
        "episodes/has_final_observation": Column(np.dtype(bool)),
        "episodes/emulator_seed": Column(np.dtype("<i8")),
        "episodes/end_reason": Column(_END_REASON),
        "episodes/start_step": Column(np.dtype("<i8")),
    }


def rows_of(episode: Episode, layout: dict[str, Column]) -> dict[str, np.ndarray]:
    """What an episode adds to each array."""
    last = np.arange(len(episode)) == len(episode) - 1
    final, blank = episode.final_observation, np.zeros_like(episode.observations[0])
    values = {
        "observations": episode.observations,
        "actions": episode.actions,
        "rewards": episode.rewards,
        "terminals": last & episode.terminal,
        "timeouts": last & (not episode.terminal),
        "episodes/final_observation": [blank if final is None else final],
        "episodes/has_final_observation": [final is not None],
        "episodes/emulator_seed": [episode.emulator_seed],
        "episodes/end_reason": [episode.end_reason.value],
        "episodes/start_step": [episode.start_step],
    }
    return {name: np.asarray(values[name], column.dtype) for name, column in layout.items()}


def format_version(environment: AnyEnvironment) -> int:
    """The oldest format that can describe it, so that older versions read all that they can."""
    return 1 if environment.identity().keys() == Protocol.always_hashed else 2


def check_format(version: int) -> None:
    if version > NEWEST_FORMAT:
        raise UserError(
            f"format {version} is newer than this version reads ({NEWEST_FORMAT}); "
            "upgrade offline_dqn"
        )


def attributes(header: Header, content_hash: str) -> dict[str, Any]:
    values = header.model_dump()
    if "game" in values["protocol"]:
        values["game"] = values["protocol"].pop("game")
    values |= {name: json.dumps(values[name]) for name in ("protocol", "provenance")}
    version = format_version(header.protocol)
    return values | {"content_hash": content_hash, "format_version": version}


def header_from(stored: Mapping[str, Any]) -> Header:
    if "format_version" not in stored:
        raise UserError("not an offline_dqn dataset (it has no format_version)")
    check_format(stored["format_version"])
    values = {name: np.asarray(stored[name]).item() for name in stored.keys() & Header.model_fields}
    values |= {name: json.loads(values[name]) for name in ("protocol", "provenance")}
    if "game" in stored:
        values["protocol"]["game"] = stored["game"]
    return Header.check(values)


class ContentHash:
    """SHA-256 of the environment and of each decoded array, however the rows are fed in."""

    def __init__(self, environment: AnyEnvironment) -> None:
        self._environment, self._layout = environment, columns(environment)
        self._arrays = {name: hashlib.sha256() for name in self._layout}

    def update(self, name: str, rows: np.ndarray) -> None:
        self._arrays[name].update(np.ascontiguousarray(rows, self._layout[name].dtype).data)

    def hexdigest(self) -> str:
        arrays = {name: digest.hexdigest() for name, digest in self._arrays.items()}
        return json_sha256({"protocol": self._environment.identity(), **arrays})
