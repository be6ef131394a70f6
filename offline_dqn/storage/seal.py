"""Knowing that a dataset file has the content hash it states, without decoding its frames.

Our writer appends the SHA-256 of the file's bytes, past the end that HDF5 knows, and any edit
breaks that seal. Other files are decoded once, and their bytes are then noted in the cache.
"""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from offline_dqn.files import cache_folder, file_sha256

_SEAL_BYTES = 32
_BLOCK_BYTES = 2**20


def seal(path: Path) -> None:
    """For a dataset file that was just written and closed."""
    digest = bytes.fromhex(file_sha256(path))
    with path.open("ab") as file:
        file.write(digest)


class Fingerprint(NamedTuple):
    sha256: str
    sealed: bool

    @staticmethod
    def of(path: Path) -> "Fingerprint":
        digest, body = hashlib.sha256(), path.stat().st_size - _SEAL_BYTES
        with path.open("rb") as file:
            for start in range(0, body, _BLOCK_BYTES):
                digest.update(file.read(min(_BLOCK_BYTES, body - start)))
            tail = file.read()
        sealed = digest.digest() == tail
        digest.update(tail)
        return Fingerprint(digest.hexdigest(), sealed)

    def known_intact(self) -> bool:
        with suppress(OSError):  # without a cache, files are only decoded more often
            return self.sealed or (cache_folder("intact") / self.sha256).exists()
        return False

    def note_intact(self) -> None:
        with suppress(OSError):
            if not self.sealed:
                (cache_folder("intact") / self.sha256).touch()
