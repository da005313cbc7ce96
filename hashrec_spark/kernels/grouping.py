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


def in_order_of_time(
    rows: int, owners: Array, times: Array, items: Array, events: Array, values: Array
) -> tuple[Array, Array]:
    """Order events by row and time, and what ties by its content. Also return the rows' starts."""
    order, indptr = split(owners, rows)
    _sort_rows(indptr, order, times, items, events, values)
    return order, indptr


@jit
def _sort_rows(
    indptr: Array, order: Array, times: Array, items: Array, events: Array, values: Array
) -> None:
    """A merge sort of each row, whose keys are gathered first so that they stay in the cache."""
    longest = 0
    for row in range(len(indptr) - 1):
        longest = max(longest, indptr[row + 1] - indptr[row])
    keys, spare = np.empty((longest, 3), np.int64), np.empty((longest, 3), np.int64)
    bits = values.view(np.uint32)
    for row in range(len(indptr) - 1):
        first, size = indptr[row], indptr[row + 1] - indptr[row]
        for i in range(size):
            entry = order[first + i]
            content = np.int64(items[entry]) << 32 | np.int64(events[entry]) << 24
            keys[i, 0], keys[i, 1], keys[i, 2] = times[entry], content | bits[entry] >> 8, entry
        run = 1
        while run < size:
            for start in range(0, size, 2 * run):
                a, middle, stop = start, min(start + run, size), min(start + 2 * run, size)
                b = middle
                for at in range(start, stop):
                    x, y = min(a, middle - 1), min(b, stop - 1)
                    tied = (keys[y, 0] == keys[x, 0]) & (keys[y, 1] < keys[x, 1])
                    second = (a == middle) | ((b < stop) & ((keys[y, 0] < keys[x, 0]) | tied))
                    taken = y if second else x
                    for column in range(3):
                        spare[at, column] = keys[taken, column]
                    a, b = a + 1 - second, b + second
            keys, spare, run = spare, keys, 2 * run
        for i in range(size):
            order[first + i] = keys[i, 2]


def _sorted(rows: int, keys: list[Array]) -> tuple[Array, Array]:
    """The order of the entries, and where each row starts. A pass counts one digit of one key."""
    order, last = np.arange(len(keys[0]), dtype=np.int32), keys[-1]
    in_order = bool((last[1:] >= last[:-1]).all())  # as after a transposition
    digit = min(_DIGIT, max(10, len(last).bit_length() + 2))  # few entries want few counters
    for key in reversed(keys[1 : len(keys) - in_order]):
        bits = int(key.max(initial=0)).bit_length()
        width = -(-bits // max(1, -(-bits // digit)))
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
