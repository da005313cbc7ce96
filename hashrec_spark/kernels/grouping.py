"""Turn loose entries into sorted rows, merging repeats in a way that ignores their order."""

from enum import IntEnum

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.kernels.jit import jit

_DIGIT = 16


class Merge(IntEnum):
    SUM = 0
    LATEST = 1
    """The mean of the values that have the greatest time; of them all, without times."""


def group(rows: int, keys: list[Array], values: Array, times: Array | None, merge: Merge) -> Csr:
    """``keys`` are int32 index columns, of which the first is the row, below ``rows``."""
    order = np.arange(len(values), dtype=np.int32)
    for key in reversed(keys):
        for shift in range(0, int(key.max(initial=0)).bit_length(), _DIGIT):
            order = _sort_by_digit(order, key, shift)
    *others, values = (array.take(order) for array in (*keys[1:], values))
    columns = others[0] if len(others) == 1 else np.stack(others, axis=1)
    indptr = np.concatenate(([0], np.cumsum(np.bincount(keys[0], minlength=rows))))

    repeat = np.zeros(len(values) + 1, np.bool_)
    repeat[1:-1] = np.logical_and.reduce([key[1:] == key[:-1] for key in others])
    repeat[indptr] = False
    if not repeat.any():
        return Csr(indptr, columns, values)
    timed = times is not None and merge == Merge.LATEST
    when = times.take(order) if times is not None and timed else np.zeros(len(values), np.int64)
    _merge_runs(repeat, values, when, merge == Merge.LATEST)
    return Csr(indptr, columns, values).where(~repeat[:-1])


@jit
def split(rows: Array, owner: Array, parts: int) -> tuple[Array, Array]:
    """Order entries by ``owner[rows]``, below ``parts``. Also return where each part starts."""
    starts = np.zeros(parts + 2, np.int64)
    for row in rows:
        starts[owner[row] + 2] += 1
    for part in range(parts):
        starts[part + 2] += starts[part + 1]
    order = np.empty(len(rows), np.int32)
    for entry in range(len(rows)):
        part = owner[rows[entry]] + 1
        order[starts[part]] = entry
        starts[part] += 1
    return order, starts[:-1]


def _sort_by_digit(order: Array, key: Array, shift: int) -> Array:
    digits = (key >> shift) & (2**_DIGIT - 1)
    return order.take(split(order, digits, 2**_DIGIT)[0])


@jit
def _merge_runs(repeat: Array, values: Array, times: Array, mean: bool) -> None:
    """Put each run's merged value in its first place."""
    start = 0
    for stop in range(1, len(repeat)):
        if repeat[stop]:
            continue
        if stop - start > 1:
            latest, largest = times[start], 0.0
            for at in range(start, stop):
                latest, largest = max(latest, times[at]), max(largest, abs(values[at]))
            # On a grid this fine, float64 adds exactly, and so in any order.
            grid = 2.0 ** np.ceil(np.log2(max(largest, 1e-30) * (stop - start)) - 52)
            steps, count = 0.0, 0
            for at in range(start, stop):
                if times[at] == latest:
                    steps += np.rint(values[at] / grid)
                    count += 1
            values[start] = min(max(steps * grid / (count if mean else 1), -3e38), 3e38)
        start = stop
