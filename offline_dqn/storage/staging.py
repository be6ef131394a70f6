"""Where a collection is kept until it is complete, so that stopping it at any moment loses little.

The dataset's chunks are appended to a journal, compressed and in their final order, so that the end
only copies them. A checkpoint commits the journal's length by replacing the state file, which also
holds all that is not in a chunk yet.
"""

import os
import struct
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from zlib_ng import zlib_ng

from offline_dqn.errors import DamagedError, blaming
from offline_dqn.files import load_tensors, save_tensors
from offline_dqn.storage.episode import Header
from offline_dqn.storage.recorder import Recorder, Stretch
from offline_dqn.storage.writer import Chunk, DatasetWriter, write_chunks

_STATE, _JOURNAL = "state.pt", "chunks"
_RECORD = struct.Struct("<32sII")  # a chunk's column, rows and bytes
_BLOCK_MOVES, _BLOCK_BYTES = 256, 2**25
"""How much play is gathered before it is sorted into episodes."""


def staging_folder(out: Path) -> Path:
    return out.with_name(out.name + ".partial")


def has_checkpoint(folder: Path) -> bool:
    return (folder / _STATE).exists()


def saved_state(folder: Path) -> dict[str, Any] | None:
    return load_tensors(folder / _STATE) if has_checkpoint(folder) else None


class Journal(ExitStack):
    """Takes play as it comes, and logs it on other threads."""

    def __init__(self, folder: Path, header: Header) -> None:
        super().__init__()
        folder.mkdir(exist_ok=True)
        self._folder, self._path = folder, folder / _JOURNAL
        self._size = self._checksum = 0
        self._path.touch()
        self._file = self.enter_context(self._path.open("rb+"))
        self._writer = DatasetWriter(header, self._append, self.enter_context(ThreadPoolExecutor()))
        self._recorder = Recorder(header.protocol.observations)
        self._recording_thread = self.enter_context(ThreadPoolExecutor(1))
        self._recording: Future[None] | None = None
        self._block: list[Stretch] = []

    def add(self, stretch: Stretch) -> None:
        self._block.append(stretch)
        count, frames = len(self._block), stretch.frames
        if count * len(frames) >= _BLOCK_MOVES or count * frames.nbytes >= _BLOCK_BYTES:
            self._hand_over()

    def checkpoint(self, state: dict[str, Any]) -> None:
        """Commit all that was added, together with the caller's `state`."""
        self._wait_for_recording()
        self._writer.flush()
        self._file.flush()
        os.fsync(self._file.fileno())
        own = {
            "size": self._size,
            "checksum": self._checksum,
            "remainders": self._writer.remainders(),
            "recorder": self._recorder.state_dict(),
        }
        save_tensors(self._folder / _STATE, state | {"journal": own})

    def resume(self, state: dict[str, Any]) -> None:
        """Go back to the checkpoint that `saved_state` read."""
        own = state["journal"]
        self._size, self._checksum = own["size"], own["checksum"]
        with blaming(self._path):
            self._writer.resume(self._chunks(), own["remainders"])
        self._file.truncate(self._size)
        self._recorder.load_state_dict(own["recorder"])

    def write(self, out: Path, header: Header) -> None:
        """Make the dataset file."""
        self._wait_for_recording()
        for episode in self._recorder.finish():
            self._writer.add(episode)
        self._writer.finish()
        write_chunks(out, header, self._chunks(), self._writer.content_hash)

    def _hand_over(self) -> None:
        if self._recording:
            self._recording.result()
        block, self._block = self._block, []
        self._recording = self._recording_thread.submit(self._record, block) if block else None

    def _wait_for_recording(self) -> None:
        self._hand_over()
        self._hand_over()

    def _record(self, block: list[Stretch]) -> None:
        for episode in self._recorder.add(block):
            self._writer.add(episode)

    def _append(self, chunk: Chunk) -> None:
        record = _RECORD.pack(chunk.column.encode(), chunk.rows, len(chunk.packed)) + chunk.packed
        self._file.write(record)
        self._size += len(record)
        self._checksum = zlib_ng.crc32(record, self._checksum)

    def _chunks(self) -> Iterator[Chunk]:
        self._file.seek(0)
        checksum, left = 0, self._size
        while left > 0 and len(head := self._file.read(_RECORD.size)) == _RECORD.size:
            column, rows, size = _RECORD.unpack(head)
            packed = self._file.read(min(size, left))
            checksum = zlib_ng.crc32(packed, zlib_ng.crc32(head, checksum))
            left -= len(head) + len(packed)
            yield Chunk(column.rstrip(b"\0").decode(), rows, packed)
        if left or checksum != self._checksum:
            raise DamagedError(f"{self._path} is damaged: its content does not match its checksum")
