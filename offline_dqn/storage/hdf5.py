"""Reading HDF5 files that anyone may have written."""

import math

import h5py
import numpy as np
from zlib_ng import zlib_ng

from offline_dqn.errors import UserError

_MAX_CHUNK_BYTES = 2**30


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

    def _chunk(self, first: int) -> np.ndarray:
        if self._held is None or self._held[0] != first:
            shape = self._array.chunks
            unfiltered, data = self._array.id.read_direct_chunk((first,) + (0,) * (len(shape) - 1))
            if not unfiltered:
                size = math.prod(shape) * self._array.dtype.itemsize
                inflater = zlib_ng.decompressobj()
                data = inflater.decompress(data, size + 1)
                if not inflater.eof:
                    raise ValueError(f"the frames from row {first} on do not decompress")
            self._held = first, np.frombuffer(data, self._array.dtype).reshape(shape)
        return self._held[1]
