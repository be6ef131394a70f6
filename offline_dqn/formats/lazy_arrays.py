"""Arrays that are read a few rows at a time."""

import io
import math
from collections.abc import Iterator
from functools import cached_property
from typing import IO, Any

import numpy as np
from PIL import Image

from offline_dqn.errors import UserError

_MAX_WHOLE_BYTES = 2**30


class NpyRows:
    """A `.npy` stream. Slices in rising order cost one pass over a compressed one."""

    def __init__(self, stream: IO[bytes]) -> None:
        version = np.lib.format.read_magic(stream)
        read_header = (
            np.lib.format.read_array_header_1_0
            if version == (1, 0)
            else np.lib.format.read_array_header_2_0
        )
        self.shape, self._column_major, self.dtype = read_header(stream)
        self._stream, self._start = stream, stream.tell()
        self._row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 1

    def __getitem__(self, rows: slice) -> np.ndarray:
        if self.dtype.hasobject:
            raise UserError("it holds pickled objects, which are never loaded; save plain arrays")
        if self._column_major and sum(size > 1 for size in self.shape) > 1:
            return self._whole[rows]
        start, stop, _ = rows.indices(len(self))
        self._stream.seek(self._start + start * self._row_bytes)
        data = self._stream.read((stop - start) * self._row_bytes)
        if len(data) < (stop - start) * self._row_bytes:
            raise EOFError("an array ends early")
        return np.frombuffer(data, self.dtype).reshape(stop - start, *self.shape[1:])

    @cached_property
    def _whole(self) -> np.ndarray:
        """A column-major array, such as a data frame's, has no row that can be read alone."""
        size = len(self) * self._row_bytes
        if size > _MAX_WHOLE_BYTES:
            raise UserError("it holds a large column-major array; save np.ascontiguousarray of it")
        return np.frombuffer(self._stream.read(size), self.dtype).reshape(self.shape, order="F")

    def check_rest(self) -> None:
        """Read on to the end, where a compressed stream keeps its checksum."""
        while self._stream.read(2**22):
            pass


class EncodedImages:
    """A sequence of image files, as an array of their pixels."""

    dtype = np.dtype(np.uint8)

    def __init__(self, images: Any, image_format: str, image_shape: tuple[int, ...]) -> None:
        self._images, self._format = images, image_format
        self.shape = (len(images), *image_shape)

    def __getitem__(self, rows: slice) -> np.ndarray:
        return np.stack([self._decode(data) for data in self._images[rows]])

    def _decode(self, data: Any) -> np.ndarray:
        with Image.open(io.BytesIO(data), formats=[self._format]) as image:
            if image.size[::-1] != self.shape[1:3]:  # known before decoding
                raise UserError(f"it has an image of {image.size[::-1]} among {self.shape[1:3]}")
            return np.asarray(image)


class StreamedRows:
    """Consecutive batches of rows, as one array that can only be read onwards."""

    def __init__(self, batches: Iterator[np.ndarray], shape: tuple[int, ...], dtype: Any) -> None:
        self.shape, self.dtype = shape, np.dtype(dtype)
        self._batches, self._held, self._first = batches, np.empty((0, *shape[1:]), dtype), 0

    def __getitem__(self, rows: slice) -> np.ndarray:
        while self._first + len(self._held) < rows.stop:
            self._held = np.concatenate([self._held, next(self._batches)])
        self._held, self._first = self._held[rows.start - self._first :], rows.start
        return self._held[: rows.stop - rows.start]
