"""Where a collection is kept until it is complete, so that stopping it at any moment loses little.

Episodes stream into numbered part files as they end. A checkpoint closes the current part, writes
the episodes under way to a tail file, and then commits both by replacing the state file. Parts
that no state file names are leftovers. The end merges the parts in the order episodes began.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from offline_dqn.errors import blaming
from offline_dqn.files import save_tensors
from offline_dqn.progress import progress_bar
from offline_dqn.storage.dataset_file import DatasetFile
from offline_dqn.storage.episode import Episode, Header
from offline_dqn.storage.writer import DatasetWriter, write_dataset

PART_PROVENANCE = {"part_of": "an unfinished dataset"}
_PART_COMPRESSION = 1


def staging_folder(out: Path) -> Path:
    return out.with_name(out.name + ".partial")


def saved_state(folder: Path) -> dict[str, Any] | None:
    path = folder / "state.pt"
    if not path.exists():
        return None
    import torch  # `describe` rebuilds action logs here, and starts without it

    with blaming(path):
        return dict(torch.load(path, map_location="cpu", weights_only=True))


class Staging(ExitStack):
    def __init__(self, folder: Path, header: Header, parts: list[str]) -> None:
        """`parts` are those of the state being resumed."""
        super().__init__()
        self._folder, self._parts = folder, list(parts)
        self._header = header.model_copy(update={"provenance": PART_PROVENANCE})
        self._tail: list[str] = []
        self._writer: DatasetWriter | None = None
        self._number = max((int(Path(name).stem) for name in parts), default=0)
        folder.mkdir(exist_ok=True)

    def add(self, episode: Episode) -> None:
        if self._writer is None:
            self._number += 1
            self._parts.append(f"{self._number}.part")
            part = write_dataset(self._folder / self._parts[-1], self._header, _PART_COMPRESSION)
            self._writer = self.enter_context(part)
        self._writer.add(episode)

    def checkpoint(self, unfinished: Iterable[Episode], state: dict[str, Any]) -> None:
        self._close_part()
        finished = len(self._parts)
        for episode in unfinished:
            self.add(episode)
        self._close_part()
        save_tensors(self._folder / "state.pt", state | {"parts": self._parts})
        for superseded in self._tail:
            (self._folder / superseded).unlink()
        self._parts, self._tail = self._parts[:finished], self._parts[finished:]

    def merge(self, out: Path, header: Header, check: Callable[[str], None] | None = None) -> None:
        """Write every episode to `out`, unless `check` raises on the content hash."""
        self._close_part()
        with write_dataset(out, header) as writer:
            parts = [self._folder / name for name in self._parts + self._tail]
            for episode in _in_starting_order(parts):
                writer.add(episode)
            if check:
                check(writer.content_hash)

    def _close_part(self) -> None:
        self._writer = None
        self.close()


def _in_starting_order(paths: list[Path]) -> Iterator[Episode]:
    parts = [DatasetFile(path) for path in paths]
    order = sorted((step, n) for n, part in enumerate(parts) for step in part.start_steps.tolist())
    readers = [part.episodes(part.start_steps.argsort()) for part in parts]
    left = [len(part.starts) for part in parts]
    with progress_bar("writing", sum(map(len, parts)), "steps", delay=2, leave=False) as bar:
        for _, number in order:
            episode = next(readers[number])
            left[number] -= 1
            if not left[number]:
                deque(readers[number])  # runs the reader out, which closes its file
            yield episode
            bar.update(len(episode))
