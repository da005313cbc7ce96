"""The array shapes that every layer shares. Importing this compiles nothing."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
T = TypeVar("T")

NO_TIME = np.iinfo(np.int64).min
_LINE = 64  # bytes


class Csr(NamedTuple):
    """Sparse rows. Row ``i`` holds entries ``indptr[i]`` to ``indptr[i + 1]``.

    Packed interactions are sorted by column within a row.

    [[0, 5, 0],      indptr  = [0, 1, 1, 3]
     [0, 0, 0],      columns = [1, 0, 2]
     [3, 0, 4]]      values  = [5, 3, 4]
    """

    indptr: Array
    """int64, (rows + 1,)."""
    columns: Array
    """int32, (entries,); or (entries, n) for a tensor that has n indexes besides the row."""
    values: Array
    """float32, (entries,)."""

    @classmethod
    def empty(cls, rows: int) -> "Csr":
        return cls(np.zeros(rows + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))

    @classmethod
    def stack(cls, parts: Sequence["Csr"]) -> "Csr":
        """The rows of several, one after another."""
        ends = np.cumsum(np.concatenate([[0], *(part.lengths for part in parts)]))
        columns = np.concatenate([part.columns for part in parts])
        return cls(ends, columns, np.concatenate([part.values for part in parts]))

    @property
    def lengths(self) -> Array:
        return np.asarray(self.indptr[1:] - self.indptr[:-1])

    @property
    def rows(self) -> Array:
        """The row of each entry."""
        return np.arange(len(self.indptr) - 1, dtype=np.int32).repeat(self.lengths)

    def where(self, kept: Array) -> "Csr":
        """Only the entries that a mask keeps."""
        if np.count_nonzero(kept) == len(kept):  # far quicker than `all` for a few
            return self
        indptr, places = self.places_where(kept)
        return Csr(indptr, self.columns.take(places, axis=0), self.values.take(places))

    def places_where(self, kept: Array) -> tuple[Array, Array]:
        """The ``indptr`` of the entries that a mask keeps, and where they are."""
        places = kept.nonzero()[0]
        return places.searchsorted(self.indptr), places

    def take(self, rows: Array) -> "Csr":
        indptr, places = self.places_of(rows)
        return Csr(indptr, self.columns[places], self.values[places])

    def places_of(self, rows: Array) -> tuple[Array, Array]:
        """The ``indptr`` of those rows alone, and where their entries are."""
        lengths = self.indptr[rows + 1] - self.indptr[rows]
        indptr = np.concatenate(([0], np.cumsum(lengths)))
        return indptr, np.arange(indptr[-1]) + np.repeat(self.indptr[rows] - indptr[:-1], lengths)


def aligned(shape: tuple[int, ...], kind: DTypeLike) -> Array:
    """Zeros that start at a cache line. Otherwise a row of factors would lie in three, not two."""
    room = np.zeros(math.prod(shape) * np.dtype(kind).itemsize + _LINE, np.uint8)
    return room[-room.ctypes.data % _LINE :][: len(room) - _LINE].view(kind).reshape(shape)


def realigned(value: T) -> T:
    """A copy that is ``aligned`` of a table that is not. Anything else stays as it is."""
    if not (isinstance(value, np.ndarray) and value.ndim == 2 and value.ctypes.data % _LINE):
        return value
    copy = aligned(value.shape, value.dtype)
    copy[:] = value
    return cast(T, copy)


def to_half(values: Array) -> Array:
    """Round to bfloat16, held as uint16. Factors travel and are stored in this form."""
    bits = np.ascontiguousarray(values, np.float32).view(np.uint32)
    return ((bits + np.uint32(0x8000)) >> np.uint32(16)).astype(np.uint16)


def from_half(values: Array) -> Array:
    return np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
