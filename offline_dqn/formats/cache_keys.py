"""Names for imports in the cache, which change whenever the result might."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from offline_dqn.files import file_sha256, json_sha256
from offline_dqn.formats.hints import ImportHints

_NAMING_PARTS = 4  # as in Game/run/replay_logs/file, since names can say which game it is


def key_of_files(files: list[Path], hints: ImportHints, episodes: Sequence[int] | None) -> str:
    content = [
        (path.parts[-_NAMING_PARTS:], path.resolve().parts[-_NAMING_PARTS:], file_sha256(path))
        for path in files
    ]
    return key_of([content, episodes], hints)


def arrays_sha256(arrays: Mapping[str, np.ndarray]) -> str:
    content = {}
    for name, array in arrays.items():
        digest = hashlib.sha256()
        for rows in np.array_split(np.atleast_1d(array), 1 + array.nbytes // 2**24):
            digest.update(b"" if array.dtype.hasobject else rows.tobytes())
        content[name] = (array.dtype.str, array.shape, digest.hexdigest())
    return json_sha256(content)


def key_of(content: object, hints: ImportHints) -> str:
    return json_sha256([content, hints.hints, _importer_sha256()])


@cache
def _importer_sha256() -> str:
    """The importer's version is its code, so that no change to it can be forgotten."""
    return json_sha256([file_sha256(path) for path in sorted(Path(__file__).parent.glob("*.py"))])
