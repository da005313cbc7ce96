"""Turn loose entries into sorted rows, merging repeats in a way that ignores their order."""

from enum import IntEnum

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.kernels.jit import jit

_DIGIT = 17
_U = np.uint64  # an unsigned index is not checked for being negative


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
    """Sort each row by time, and then each visit by its content."""
    longest = 0
    for row in range(len(indptr) - 1):
        longest = max(longest, indptr[row + 1] - indptr[row])
    pairs, spare = np.empty((longest, 2), np.int64), np.empty((longest, 2), np.int64)
    bits = values.view(np.uint32)
    for row in range(len(indptr) - 1):
        first, size = indptr[row], indptr[row + 1] - indptr[row]
        for i in range(size):
            pairs[i, 0], pairs[i, 1] = times[order[first + i]], order[first + i]
        _merge_sort(pairs, spare, 0, size)
        start = 0
        for stop in range(1, size + 1):
            if stop < size and pairs[stop, 0] == pairs[start, 0]:
                continue
            if stop - start > 1:
                for i in range(start, stop):
                    entry = pairs[i, 1]
                    content = np.int64(items[entry]) << 32 | np.int64(events[entry]) << 24
                    pairs[i, 0] = content | bits[entry] >> 8
                _merge_sort(pairs, spare, start, stop)
            start = stop
        for i in range(size):
            order[first + i] = pairs[i, 1]


@jit
def _merge_sort(pairs: Array, spare: Array, first: int, end: int) -> None:
    """Sort ``pairs[first:end]`` stably by their first column, with no branch on the keys."""
    falls = 0
    for at in range(first + 1, end):
        falls += pairs[_U(at), 0] < pairs[_U(at - 1), 0]
    source, target, run, moved = pairs, spare, 1, False
    while falls and run < end - first:
        for start in range(first, end, 2 * run):
            a, middle, stop = start, min(start + run, end), min(start + 2 * run, end)
            b = middle
            for at in range(start, stop):
                smaller = source[_U(min(b, stop - 1)), 0] < source[_U(min(a, middle - 1)), 0]
                second = (a == middle) | ((b < stop) & smaller)
                taken = _U(b if second else a)
                target[_U(at), 0], target[_U(at), 1] = source[taken, 0], source[taken, 1]
                a, b = a + 1 - second, b + second
        source, target, run, moved = target, source, 2 * run, not moved
    for at in range(first, end if moved else first):
        pairs[_U(at), 0], pairs[_U(at), 1] = spare[_U(at), 0], spare[_U(at), 1]


def _sorted(rows: int, keys: list[Array]) -> tuple[Array, Array]:
    """The order of the entries, and where each row starts. A pass counts one digit of one key."""
    order, last = np.arange(len(keys[0]), dtype=np.int32), keys[-1]
    if len(last) <= 256:  # as in serving, where the passes would cost more than the sorting
        return _counted(np.lexsort(keys[1:][::-1]).astype(np.int32), keys[0], rows)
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
