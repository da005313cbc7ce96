"""Pickle an array in the fewest bytes that keep it exact.

A block crosses to Python on every pass, and that costs several times more a byte than widening.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from hashrec_spark.arrays import Array

_SHORTEST = 256  # a shorter array is not worth a look
_SECOND = 1000  # times are milliseconds, and mostly whole seconds


class Narrow:
    """Is unpickled as the array itself."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def __reduce__(self) -> tuple[Any, ...]:
        array = self.array
        if array.size < _SHORTEST:
            return np.asarray, (array,)
        if array.dtype.kind == "f":
            with np.errstate(invalid="ignore"):
                small = array.astype(np.uint8)
            exact = small.astype(array.dtype).tobytes() == array.tobytes()
            return np.asarray, (Narrow(small) if exact else array, array.dtype)
        least, most = int(array.min()), int(array.max())
        if least == most:
            return np.full, (array.shape, least, array.dtype)
        least = 0 if 0 <= least < 2**8 else least
        step = _SECOND if most - least >= 2**32 else 1
        kind = np.min_scalar_type((most - least) // step)
        if kind.itemsize >= array.itemsize:
            return np.asarray, (array,)
        offsets = array - least if least else array
        small = offsets // step if step > 1 else offsets
        if step > 1 and not np.array_equal(small * step, offsets):
            return np.asarray, (array,)
        return _widened, (small.astype(kind), array.dtype, least, step)


def narrowed(fields: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(Narrow(own) if isinstance(own, np.ndarray) else own for own in fields)


def _widened(small: Array, kind: np.dtype[Any], least: int, step: int) -> Array:
    array: Array = np.multiply(small, step, dtype=kind) if step > 1 else small.astype(kind)
    if least:
        array += least
    return array
