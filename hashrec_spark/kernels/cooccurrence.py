"""Bounded tables of items: which occur together, and which follow which."""

from typing import Any, NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.kernels.jit import jit
from hashrec_spark.kernels.lanes import prefetch

_WINDOW = 10  # events between two visits that still make a pair
_LONGEST_VISIT = 100
_BACKWARDS = 0.15
BINS = 2048
_BATCH = 256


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
    bins[:] = level = found = 0
    for at in range(count):
        bins[np.uint64(max(keys[at], 0) >> 20)] += 1
        level = max(level, (keys[at] >> 20) + 1)
    while level and found < wanted:
        level -= 1
        found += bins[level]
    return max(level << 20, 1)


@jit
def _best(
    sums: Array, scales: Array, labels: Array, count: int, wanted: int, scratch: tuple[Any, ...]
) -> int:
    """Take the ``count`` labels' sums, and leave zeros. Return how many of the ``wanted`` greatest
    positive scaled sums now start ``labels`` and the values: falling, and then by label."""
    values, bins, spare = scratch
    keys, least, kept, crowded = values.view(np.int32), 1, 0, 2 * wanted
    for start in range(0, count, _BATCH):
        for at in range(start, min(start + _BATCH, count)):
            label = np.uint64(labels[np.uint64(at)])
            value, sums[label] = sums[label] * scales[label], 0
            values[np.uint64(kept)], labels[np.uint64(kept)] = value, label
            kept += int(np.float32(value).view(np.int32) >= least)
        if kept > crowded or start + _BATCH >= count:  # raise the bar, which most will then miss
            least, held, kept = max(least, threshold(keys, kept, wanted, bins)), kept, 0
            for at in range(held):
                key = keys[at]
                keys[np.uint64(kept)], labels[np.uint64(kept)] = key, labels[at]
                kept += key >= least
            crowded = 2 * kept + _BATCH // 4
    for at in range(kept):
        spare[at] = -(np.int64(keys[at]) << 32) + labels[at]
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
    found = np.empty(size, np.float32)
    scratch = found, np.empty(BINS, np.int32), np.empty(size + 1, np.int64)
    for row in range(len(widths)):
        count, itself = 0, 0
        for anchor in range(anchors.indptr[row], anchors.indptr[row + 1]):
            # The histories lie far apart, so fetch those of the next anchors meanwhile.
            later = min(anchor + 12, len(anchors.rows) - 1)
            prefetch(histories.indptr, anchors.rows[later])
            prefetch(weights, anchors.rows[later])
            later = min(anchor + 6, len(anchors.rows) - 1)
            if ordered:
                for near in range(-_WINDOW - 1, _WINDOW + 2, _WINDOW + 1):
                    prefetch(items, anchors.entries[later] + near)
                    prefetch(back, anchors.entries[later] + near)
            else:
                for line in range(0, 64, 16):
                    prefetch(items, histories.indptr[anchors.rows[later]] + line)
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
        count = _best(sums, scales, touched, count, widths[row], scratch)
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
