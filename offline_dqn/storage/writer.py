"""Streaming episodes into a dataset file, which appears only once it is whole."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from zlib_ng import zlib_ng

from offline_dqn.files import replacing
from offline_dqn.storage.episode import Episode, Header
from offline_dqn.storage.layout import ContentHash, attributes, columns, rows_of
from offline_dqn.storage.seal import seal

_COMPRESSION = 6
_CHUNKS_IN_FLIGHT = 32


class Chunk(NamedTuple):
    """The next rows of one array, padded to its chunk size and compressed as HDF5's gzip does."""

    column: str
    rows: int
    packed: bytes


class DatasetWriter:
    """Cuts episodes into chunks, which `pool` compresses and `store` receives in order."""

    def __init__(
        self,
        header: Header,
        store: Callable[[Chunk], None],
        pool: Executor,
        level: int = _COMPRESSION,
    ) -> None:
        self.header = header
        self._store, self._pool, self._level = store, pool, level
        self._layout, self._hash = columns(header.protocol), ContentHash(header.protocol)
        self._open = {
            name: np.zeros((column.chunk_rows, *column.row_shape), column.dtype)
            for name, column in self._layout.items()
        }
        self._filled = dict.fromkeys(self._layout, 0)
        self._compressing: deque[tuple[str, int, Future[bytes]]] = deque()

    @property
    def content_hash(self) -> str:
        return self._hash.hexdigest()

    def add(self, episode: Episode) -> None:
        for name, rows in rows_of(episode, self._layout).items():
            self._append(name, rows)

    def flush(self, keep: int = 0) -> None:
        """Store the full chunks."""
        while len(self._compressing) > keep:
            name, rows, packed = self._compressing.popleft()
            self._store(Chunk(name, rows, packed.result()))

    def finish(self) -> None:
        for name, filled in self._filled.items():
            if filled:
                self._submit(name)
        self.flush()

    def remainders(self) -> dict[str, bytes]:
        """The rows that do not fill a chunk yet."""
        return {
            name: self._open[name][:filled].tobytes()
            for name, filled in self._filled.items()
            if filled
        }

    def resume(self, stored: Iterable[Chunk], remainders: dict[str, bytes]) -> None:
        """Go on after the chunks and remainders of an earlier writer."""
        for chunk in stored:
            content = zlib_ng.decompress(chunk.packed)
            self._hash.update(chunk.column, self._rows_in(chunk.column, content))
        for name, content in remainders.items():
            self._append(name, self._rows_in(name, content))

    def _rows_in(self, name: str, content: bytes) -> np.ndarray:
        column = self._layout[name]
        return np.frombuffer(content, column.dtype).reshape(-1, *column.row_shape)

    def _append(self, name: str, rows: np.ndarray) -> None:
        self._hash.update(name, rows)
        while len(rows):
            chunk, filled = self._open[name], self._filled[name]
            taken, rows = rows[: len(chunk) - filled], rows[len(chunk) - filled :]
            chunk[filled : filled + len(taken)] = taken
            self._filled[name] += len(taken)
            if self._filled[name] == len(chunk):
                self._submit(name)
                self.flush(keep=_CHUNKS_IN_FLIGHT)

    def _submit(self, name: str) -> None:
        packed = self._pool.submit(zlib_ng.compress, self._open[name].data, self._level)
        self._compressing.append((name, self._filled[name], packed))
        self._open[name], self._filled[name] = np.zeros_like(self._open[name]), 0


@contextmanager
def write_dataset(path: Path, header: Header, level: int = _COMPRESSION) -> Iterator[DatasetWriter]:
    """Yield a writer; `path` is untouched unless the block finishes."""
    with _empty_dataset(path, header, level) as file, ThreadPoolExecutor() as pool:
        writer = DatasetWriter(header, partial(_store, file), pool, level)
        yield writer
        writer.finish()
        file.attrs.update(attributes(writer.header, writer.content_hash))


def write_chunks(path: Path, header: Header, chunks: Iterable[Chunk], content_hash: str) -> None:
    """Make a dataset of what a `DatasetWriter` stored elsewhere, without unpacking it."""
    with _empty_dataset(path, header, _COMPRESSION) as file:
        for chunk in chunks:
            _store(file, chunk)
        file.attrs.update(attributes(header, content_hash))


@contextmanager
def _empty_dataset(path: Path, header: Header, level: int) -> Iterator[h5py.File]:
    with replacing(path) as scratch:
        # Through a Python stream, so that a full disk is an ordinary OSError.
        with scratch.open("wb+") as stream, h5py.File(stream, "w") as file:
            for name, (dtype, row_shape, chunk_rows) in columns(header.protocol).items():
                file.create_dataset(
                    name,
                    shape=(0, *row_shape),
                    maxshape=(None, *row_shape),
                    dtype=dtype,
                    chunks=(chunk_rows, *row_shape),
                    compression="gzip",
                    compression_opts=level,
                )
            yield file
        seal(scratch)


def _store(file: h5py.File, chunk: Chunk) -> None:
    array = file[chunk.column]
    start = len(array)
    array.resize(start + chunk.rows, axis=0)
    array.id.write_direct_chunk((start,) + (0,) * (array.ndim - 1), chunk.packed)
