"""Reading HDF5 files that anyone may have written."""

import math
from collections.abc import Iterator

import h5py
import numpy as np
from zlib_ng import zlib_ng

from offline_dqn.errors import UserError

_MAX_CHUNK_BYTES = 2**30
_PLAIN_READ_VALUES = 2**21


def member(group: h5py.Group, name: str) -> h5py.Dataset | h5py.Group:
    """`group[name]`, refusing anything whose bytes lie outside the file."""
    where = group.file.filename
    for part in name.split("/"):
        link = group.get(part, getlink=True)
        if link is None:
            raise UserError(f"{where} has no array {name!r}")
        if not isinstance(link, h5py.HardLink):
            raise UserError(f"{where}: {name!r} is a link, and links are not followed")
        group = group[part]
    if isinstance(group, h5py.Dataset):
        if group.is_virtual or group.external:
            raise UserError(f"{where}: {name!r} is stored in another file, which is not opened")
        if math.prod(group.chunks or ()) * group.dtype.itemsize > _MAX_CHUNK_BYTES:
            raise UserError(f"{where}: {name!r} has chunks above the limit of 1 GiB")
    return group


class FrameReader:
    """Slices of an array of frames. Plain gzip chunks go through zlib-ng, at thrice h5py's rate."""

    def __init__(self, array: h5py.Dataset) -> None:
        self._array = array
        self._direct = (
            array.compression == "gzip"
            and array.id.get_create_plist().get_nfilters() == 1
            and array.chunks[1:] == array.shape[1:]
        )
        self._held: tuple[int, np.ndarray] | None = None

    def read(self, start: int, stop: int) -> np.ndarray:
        if not self._direct:
            return np.asarray(self._array[start:stop])
        rows = self._array.chunks[0]
        return np.concatenate(
            [
                self._chunk(first)[max(start - first, 0) : stop - first]
                for first in range(start - start % rows, stop, rows)
            ]
        )

    def chunks(self) -> Iterator[np.ndarray]:
        """The whole array in order, with no copy."""
        count = len(self._array)
        if self._direct:
            return map(self._inflated, range(0, count, self._array.chunks[0]))
        rows = max(1, _PLAIN_READ_VALUES // math.prod(self._array.shape[1:]))
        return (self.read(first, first + rows) for first in range(0, count, rows))

    def _chunk(self, first: int) -> np.ndarray:
        if self._held is None or self._held[0] != first:
            self._held = first, self._inflated(first)
        return self._held[1]

    def _inflated(self, first: int) -> np.ndarray:
        shape, dtype = self._array.chunks, self._array.dtype
        unfiltered, data = self._array.id.read_direct_chunk((first,) + (0,) * (len(shape) - 1))
        if not unfiltered:
            inflater = zlib_ng.decompressobj()
            data = inflater.decompress(data, math.prod(shape) * dtype.itemsize + 1)
            if not inflater.eof:
                raise ValueError(f"the frames from row {first} on do not decompress")
        return np.frombuffer(data, dtype).reshape(shape)[: len(self._array) - first]
