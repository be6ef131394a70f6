"""Reading a `.npy` stream a few rows at a time. Object arrays, which are pickles, are refused."""

import math
from typing import IO

import numpy as np

from offline_dqn.errors import UserError


class NpyRows:
    """Sliceable like an array. Slices in rising order cost one pass over a compressed stream."""

    def __init__(self, stream: IO[bytes]) -> None:
        version = np.lib.format.read_magic(stream)
        read_header = (
            np.lib.format.read_array_header_1_0
            if version == (1, 0)
            else np.lib.format.read_array_header_2_0
        )
        self.shape, column_major, self.dtype = read_header(stream)
        if self.dtype.hasobject:
            raise UserError("it holds pickled objects, which are never loaded; save plain arrays")
        if column_major and sum(size > 1 for size in self.shape) > 1:
            raise UserError("it holds a column-major array; save np.ascontiguousarray of it")
        self._stream, self._start = stream, stream.tell()
        self._row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 1

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(len(self))
        self._stream.seek(self._start + start * self._row_bytes)
        data = self._stream.read((stop - start) * self._row_bytes)
        if len(data) < (stop - start) * self._row_bytes:
            raise EOFError("an array ends early")
        return np.frombuffer(data, self.dtype).reshape(stop - start, *self.shape[1:])

    def check_rest(self) -> None:
        """Read on to the end, where a compressed stream keeps its checksum."""
        while self._stream.read(2**22):
            pass
