"""Bounded tables of items: which occur together, and which follow which."""

from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.kernels.jit import jit
from hashrec_spark.kernels.lanes import prefetch

_WINDOW = 10  # events between two visits that still make a pair
_LONGEST_VISIT = 100
_BACKWARDS = 0.15
BINS = 2048


class Anchors(NamedTuple):
    """For each item, the places in some histories where it occurs."""

    indptr: Array
    rows: Array
    entries: Array


@jit
def threshold(keys: Array, count: int, wanted: int, bins: Array) -> int:
    """Float keys, read as int32, of at least the result hold the ``wanted`` greatest positive."""
    if count <= wanted:
        return 1
    bins[:] = 0
    for at in range(count):
        bins[np.uint64(max(keys[at], 0) >> 20)] += 1
    level, found = BINS, 0
    while level and found < wanted:
        level -= 1
        found += bins[level]
    return max(level << 20, 1)


@jit
def greatest(
    values: Array, labels: Array, count: int, wanted: int, bins: Array, spare: Array
) -> int:
    """Put the ``wanted`` greatest positive values first, falling, with their labels.

    Of equal values the lower label wins. Return how many there are.
    """
    keys, kept = values.view(np.int32), 0
    least = threshold(keys, count, wanted, bins)
    for at in range(count):
        spare[kept] = -(np.int64(keys[at]) << 32) + labels[at]
        kept += keys[at] >= least
    spare[:kept].sort()
    for at in range(min(kept, wanted)):
        labels[at], keys[at] = spare[at] & 0xFFFFFFFF, -(spare[at] >> 32)
    return min(kept, wanted)


@jit
def pair_rows(
    anchors: Anchors, histories: Csr, weights: Array, scales: Array, widths: Array, ordered: bool
) -> Csr:
    """For each anchor item, its ``widths`` best partners by ``scales`` times the sum of the pairs.

    Unless ``ordered``, any two entries of a history are a pair, of that history's ``weights``.
    Otherwise the values are places back, and a pair weighs one over its gap: less backwards, and
    the mean of the two within a visit.
    """
    size, items, back = len(scales), histories.columns, histories.values
    indptr = np.zeros(len(widths) + 1, np.int64)
    columns, values = np.empty(widths.sum(), np.int32), np.empty(widths.sum(), np.float32)
    sums, touched = np.zeros(size, np.float32), np.empty(size + 1, np.int32)
    found, bins, spare = (
        np.empty(size, np.float32),
        np.empty(BINS, np.int32),
        np.empty(size + 1, np.int64),
    )
    for row in range(len(widths)):
        count, itself = 0, 0
        for anchor in range(anchors.indptr[row], anchors.indptr[row + 1]):
            # The histories lie far apart, so fetch those of the next anchors meanwhile.
            later = min(anchor + 12, len(anchors.rows) - 1)
            prefetch(histories.indptr, anchors.rows[later])
            prefetch(weights, anchors.rows[later])
            later = min(anchor + 6, len(anchors.rows) - 1)
            near = anchors.entries[later] - 12 if ordered else histories.indptr[anchors.rows[later]]
            for line in range(0, 32 if ordered else 64, 16):
                prefetch(items, near + line)
                prefetch(back, near + line if ordered else 0)
            user, entry = anchors.rows[anchor], anchors.entries[anchor]
            start, stop, itself = histories.indptr[user], histories.indptr[user + 1], items[entry]
            weight = weights[user]
            if ordered:
                start, stop, visit = _window(back, start, stop, entry)
                weight = np.float32((1 + _BACKWARDS) / 2 * 3 / (visit + 1))
            for other in range(start, stop):
                item, added = np.uint64(items[np.uint64(other)]), weight
                if ordered:
                    gap = back[entry] - back[np.uint64(other)]
                    added = weight if gap == 0 else np.float32(1 if gap > 0 else -_BACKWARDS) / gap
                touched[np.uint64(count)] = item
                count += sums[item] == 0
                sums[item] += added
        sums[itself] = 0
        for at in range(count):
            item = np.uint64(touched[at])
            found[at], sums[item] = sums[item] * scales[item], 0
        count = greatest(found, touched, count, widths[row], bins, spare)
        for at in range(count):
            columns[indptr[row] + at], values[indptr[row] + at] = touched[at], found[at]
        indptr[row + 1] = indptr[row] + count
    return Csr(indptr, columns[: indptr[-1]], values[: indptr[-1]])


@jit
def _window(back: Array, first: int, end: int, entry: int) -> tuple[int, int, int]:
    """The whole visits near an entry, and the size of its own. One that is too long ends them."""
    low, high = max(entry - _WINDOW, first), min(entry + _WINDOW + 1, end)
    ties = 0
    for at in range(max(low, first + 1), min(high + 1, end)):
        ties += back[np.uint64(at)] == back[np.uint64(at - 1)]
    if not ties:
        return low, high, 1
    start, stop = _visit(back, first, end, entry)
    if stop - start > _LONGEST_VISIT:
        return entry, entry, 1
    low, high = start, stop
    while low > first and start - low < _WINDOW:
        before = _visit(back, first, end, low - 1)[0]
        if low - before > _LONGEST_VISIT:
            break
        low = before
    while high < end and high - stop < _WINDOW:
        after = _visit(back, first, end, high)[1]
        if after - high > _LONGEST_VISIT:
            break
        high = after
    return low, high, stop - start


@jit
def _visit(back: Array, first: int, end: int, entry: int) -> tuple[int, int]:
    start, stop = entry, entry + 1
    while start > first and back[start - 1] == back[entry] and entry - start <= _LONGEST_VISIT:
        start -= 1
    while stop < end and back[stop] == back[entry] and stop - entry <= _LONGEST_VISIT:
        stop += 1
    return start, stop
