"""Turn loose entries into sorted rows, merging repeats in a way that ignores their order."""

from enum import IntEnum

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.kernels.jit import jit

_DIGIT = 17


class Merge(IntEnum):
    SUM = 0
    LATEST = 1
    """The mean of the values that have the greatest time; of them all, without times."""


def group(rows: int, keys: list[Array], values: Array, times: Array | None, merge: Merge) -> Csr:
    """``keys`` are int32 index columns, of which the first is the row, below ``rows``."""
    order, indptr = _sorted(rows, keys)
    *others, values = (array.take(order) for array in (*keys[1:], values))
    columns = others[0] if len(others) == 1 else np.stack(others, axis=1)

    repeat = np.zeros(len(values) + 1, np.bool_)
    repeat[1:-1] = np.logical_and.reduce([key[1:] == key[:-1] for key in others])
    repeat[indptr] = False
    if not repeat.any():
        return Csr(indptr, columns, values)
    timed = times is not None and merge == Merge.LATEST
    when = times.take(order) if times is not None and timed else np.zeros(len(values), np.int64)
    _merge_runs(repeat, values, when, merge == Merge.LATEST)
    return Csr(indptr, columns, values).where(~repeat[:-1])


def split(owners: Array, parts: int) -> tuple[Array, Array]:
    """Order entries by their int32 owner, below ``parts``. Also return where each part starts."""
    return _counted(np.arange(len(owners), dtype=np.int32), owners, parts)


def _sorted(rows: int, keys: list[Array]) -> tuple[Array, Array]:
    """The order of the entries, and where each row starts. A pass counts one digit of one key."""
    order, last = np.arange(len(keys[0]), dtype=np.int32), keys[-1]
    in_order = bool((last[1:] >= last[:-1]).all())  # as after a transposition
    for key in reversed(keys[1 : len(keys) - in_order]):
        bits = int(key.max(initial=0)).bit_length()
        width = -(-bits // max(1, -(-bits // _DIGIT)))
        for shift in range(0, bits, max(width, 1)):
            order = _counted(order, (key >> shift) & (2**width - 1), 2**width)[0]
    return _counted(order, keys[0], rows)


@jit
def _counted(order: Array, digits: Array, count: int) -> tuple[Array, Array]:
    """``order``, sorted stably by the entries' digits, and where each digit starts."""
    starts = np.zeros(count + 2, np.int64)
    for digit in digits:
        starts[np.uint64(digit) + np.uint64(2)] += 1
    for digit in range(count):
        starts[digit + 2] += starts[digit + 1]
    moved = np.empty(len(order), np.int32)
    for entry in order:
        place = np.uint64(digits[np.uint64(entry)]) + np.uint64(1)
        moved[np.uint64(starts[place])] = entry
        starts[place] += 1
    return moved, starts[:-1]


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
