"""Streaming episodes into a dataset file, which appears only once it is whole."""

import json
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
from zlib_ng import zlib_ng

from offline_dqn.envs.protocol import FRAME_SHAPE
from offline_dqn.files import replacing
from offline_dqn.storage.episode import Episode, Header
from offline_dqn.storage.layout import COLUMNS, FORMAT_VERSION, ContentHash

_CHUNKS_IN_FLIGHT = 32


class _ColumnWriter:
    """Compresses whole chunks off the calling thread. The result is ordinary HDF5 gzip."""

    def __init__(self, file: h5py.File, name: str, pool: Executor, level: int) -> None:
        dtype, row_shape, chunk_rows = COLUMNS[name]
        self._array = file.create_dataset(
            name,
            shape=(0, *row_shape),
            maxshape=(None, *row_shape),
            dtype=dtype,
            chunks=(chunk_rows, *row_shape),
            compression="gzip",
            compression_opts=level,
        )
        self._pool, self._level = pool, level
        self._chunk = np.zeros(self._array.chunks, dtype)
        self._filled = 0
        self._compressing: deque[tuple[int, Future[bytes]]] = deque()

    def append(self, rows: np.ndarray) -> None:
        while len(rows):
            taken, rows = np.split(rows, [len(self._chunk) - self._filled])
            self._chunk[self._filled : self._filled + len(taken)] = taken
            self._filled += len(taken)
            if self._filled == len(self._chunk):
                self._submit()
                self._store(keep=_CHUNKS_IN_FLIGHT)

    def finish(self) -> None:
        if self._filled:
            self._submit()
        self._store(keep=0)

    def _submit(self) -> None:
        packed = self._pool.submit(zlib_ng.compress, self._chunk.data, self._level)
        self._compressing.append((self._filled, packed))
        self._chunk, self._filled = np.zeros_like(self._chunk), 0

    def _store(self, keep: int) -> None:
        while len(self._compressing) > keep:
            count, packed = self._compressing.popleft()
            start = len(self._array)
            self._array.resize(start + count, axis=0)
            offset = (start,) + (0,) * (self._chunk.ndim - 1)
            self._array.id.write_direct_chunk(offset, packed.result())


class DatasetWriter:
    def __init__(self, file: h5py.File, header: Header, pool: Executor, level: int) -> None:
        self.header = header
        self._file = file
        self._columns = {name: _ColumnWriter(file, name, pool, level) for name in COLUMNS}
        self._hash = ContentHash(header.protocol)

    @property
    def content_hash(self) -> str:
        return self._hash.hexdigest()

    def add(self, episode: Episode) -> None:
        last = np.arange(len(episode)) == len(episode) - 1
        final = episode.final_observation
        arrays = {
            "observations": episode.observations,
            "actions": episode.actions,
            "rewards": episode.rewards,
            "terminals": last & episode.terminal,
            "timeouts": last & (not episode.terminal),
            "episodes/final_observation": [np.zeros(FRAME_SHAPE) if final is None else final],
            "episodes/has_final_observation": [final is not None],
            "episodes/emulator_seed": [episode.emulator_seed],
            "episodes/end_reason": [episode.end_reason.value],
            "episodes/start_step": [episode.start_step],
        }
        for name, values in arrays.items():
            rows = np.asarray(values, COLUMNS[name].dtype)
            self._hash.update(name, rows)
            self._columns[name].append(rows)

    def finish(self) -> None:
        for column in self._columns.values():
            column.finish()
        self._file.attrs.update(
            self.header.model_dump(exclude={"protocol", "provenance"}),
            game=self.header.protocol.game,
            protocol=json.dumps(
                {k: v for k, v in self.header.protocol.identity().items() if k != "game"}
            ),
            provenance=json.dumps(self.header.provenance),
            content_hash=self.content_hash,
            format_version=FORMAT_VERSION,
        )


@contextmanager
def write_dataset(path: Path, header: Header, level: int = 6) -> Iterator[DatasetWriter]:
    """Yield a writer; `path` is untouched unless the block finishes."""
    with (
        replacing(path) as scratch,
        scratch.open("wb+") as stream,  # so that a full disk is an ordinary OSError
        h5py.File(stream, "w") as file,
        ThreadPoolExecutor() as pool,
    ):
        writer = DatasetWriter(file, header, pool, level)
        yield writer
        writer.finish()
