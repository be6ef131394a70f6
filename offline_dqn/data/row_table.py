"""Numbering the distinct rows of an array, exactly and in linear time."""

import numba
import numpy as np


class RowTable:
    """A hash set of equal-width rows of 32-bit words, numbered in order of arrival."""

    def __init__(self, capacity: int, width: int) -> None:
        self._rows = np.empty((capacity, width), np.int32)
        self._slots = np.zeros(1 << (capacity * 3 // 2).bit_length(), np.int32)
        self.count = 0

    @property
    def rows(self) -> np.ndarray:
        return self._rows[: self.count]

    @property
    def storage(self) -> np.ndarray:
        """`rows` and the room after them, at an address that never changes."""
        return self._rows

    @property
    def room(self) -> int:
        return len(self._rows) - self.count

    def add(self, rows: np.ndarray) -> np.ndarray:
        """The ids (N, P) of `rows` (N, P, width).

        Position P usually holds what it held in the item before, which is checked before hashing.
        """
        if rows.shape[0] * rows.shape[1] > self.room:
            raise OverflowError("the table has no room for these rows")
        ids = np.empty(rows.shape[:2], np.int32)
        self.count = _number(rows, self._rows, self._slots, self.count, ids)
        return ids


@numba.njit(cache=True, nogil=True)
def _number(
    rows: np.ndarray, known: np.ndarray, slots: np.ndarray, count: int, ids: np.ndarray
) -> int:
    items, positions, width = rows.shape
    mask = len(slots) - 1
    for item in range(items):
        for position in range(positions):
            if item:
                changed = 0
                for word in range(width):
                    changed |= rows[item, position, word] ^ rows[item - 1, position, word]
                if not changed:
                    ids[item, position] = ids[item - 1, position]
                    continue
            digest = np.uint64(0)
            for word in range(width):
                digest = (digest + np.uint64(rows[item, position, word])) * np.uint64(
                    0x9E3779B97F4A7C15
                )
                digest ^= digest >> np.uint64(32)
            slot = np.int64(digest >> np.uint64(1)) & mask
            while slots[slot]:  # a slot holds an id plus one, or 0 when empty
                changed = 0
                for word in range(width):
                    changed |= rows[item, position, word] ^ known[slots[slot] - 1, word]
                if not changed:
                    break
                slot = (slot + 1) & mask
            if not slots[slot]:
                for word in range(width):
                    known[count, word] = rows[item, position, word]
                count += 1
                slots[slot] = count
            ids[item, position] = slots[slot] - 1
    return count
