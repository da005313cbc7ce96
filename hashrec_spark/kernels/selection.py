"""Choose a list's items from scored candidates, within limits on how many may share a label."""

from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.kernels.jit import jit
from hashrec_spark.kernels.lookup import lowest_bit

_UNUSED = np.iinfo(np.int64).max


class Caps(NamedTuple):
    """A label is one value of one item column, such as a brand. An item may have any number."""

    limits: Array
    """int32 (labels,): the most items with each label that a list may hold. Empty without caps."""
    label_starts: Array
    labels: Array
    """Each item's labels, as the ``indptr`` and ``columns`` of sparse rows."""
    member_starts: Array
    members: Array
    """Each label's items, likewise."""


@jit
def extend(
    lists: tuple[Array, Array, Array],
    lengths: Array,
    rows: Array,
    candidates: tuple[Array, Array, Array],
    length: int,
    caps: Caps,
    size: int,
) -> int:
    """Append to the lists at ``rows`` their best candidates that fit, and count those left short.

    ``lists`` and ``candidates`` are items, scores and origins; the latter have one row for each of
    ``rows``. ``lengths`` is kept up to date. Items are below ``size``, and are listed once each.
    """
    (items, scores, origins), (offered, worth, sources) = lists, candidates
    listed = np.zeros(size // 8 + 1, np.uint8)
    counts = np.zeros(len(caps.limits), np.int32)
    width, short = offered.shape[1], 0
    # A tournament: each node holds the least key below it, and the leaves are the candidates.
    tree = np.empty(2 * width + 2, np.int64)
    bits = worth.view(np.int32)
    for own in range(len(rows)):
        row = rows[own]
        held = lengths[row]
        for at in range(held):
            _count(items[row, at], 1, listed, counts, caps)
        tree[1] = _UNUSED
        for at in range(width):
            # Keys sort like the scores, falling, and then by position.
            value = np.int64(bits[own, at])
            falling = (value & 0x7FFFFFFF) if value < 0 else -value
            tree[width + at] = (falling << 32 | at) if offered[own, at] >= 0 else _UNUSED
        for node in range(width - 1, 0, -1):
            tree[node] = min(tree[2 * node], tree[2 * node + 1])
        while held < length and tree[1] != _UNUSED:
            at = tree[1] & 0xFFFFFFFF
            item, node = offered[own, at], width + at
            tree[node] = _UNUSED
            while node > 1:
                node >>= 1
                tree[node] = min(tree[2 * node], tree[2 * node + 1])
            fits = (listed[item >> 3] >> (item & 7)) & 1 == 0
            if len(counts):
                for entry in range(caps.label_starts[item], caps.label_starts[item + 1]):
                    fits &= counts[caps.labels[entry]] < caps.limits[caps.labels[entry]]
            if fits:
                items[row, held], scores[row, held] = item, worth[own, at]
                origins[row, held] = sources[own, at]
                _count(item, 1, listed, counts, caps)
                held += 1
        for at in range(held):
            _count(items[row, at], -1, listed, counts, caps)
        lengths[row] = held
        short += held < length
    return short


@jit
def _count(item: int, change: int, listed: Array, counts: Array, caps: Caps) -> None:
    listed[item >> 3] ^= 1 << (item & 7)
    if len(counts):
        for entry in range(caps.label_starts[item], caps.label_starts[item + 1]):
            counts[caps.labels[entry]] += change


@jit
def ruled_out(
    held: tuple[Array, Array], others: tuple[Array, Array], caps: Caps, first_label: int, size: int
) -> tuple[Array, Array]:
    """Each row's ``held`` items, its ``others``, and all items of the labels that ``held`` fills.

    Those two and the sorted result are ``indptr`` and ``columns``. Only the labels from
    ``first_label`` on count.
    """
    (held_starts, held_items), (other_starts, other_items) = held, others
    starts, found = np.zeros(len(held_starts), np.int64), np.empty(size, np.int32)
    # A bit for each item, and one for each word of those, so that a row need not read them all.
    flags = np.zeros(size // 64 + 1, np.uint64), np.zeros(size // 4096 + 1, np.uint64)
    counts = np.zeros(len(caps.limits), np.int32)
    for row in range(len(starts) - 1):
        own = held_items[held_starts[row] : held_starts[row + 1]]
        _flag(own, flags)
        _flag(other_items[other_starts[row] : other_starts[row + 1]], flags)
        for change in range(1, -2 if first_label < len(counts) else 1, -2):
            for item in own:
                for label in caps.labels[caps.label_starts[item] : caps.label_starts[item + 1]]:
                    counts[label] += change
                    if change > 0 and label >= first_label and counts[label] == caps.limits[label]:
                        first, last = caps.member_starts[label], caps.member_starts[label + 1]
                        _flag(caps.members[first:last], flags)
        count = starts[row]
        if count + size > len(found):
            larger = np.empty(2 * count + size, np.int32)
            for at in range(count):
                larger[at] = found[at]
            found = larger
        for group in range(len(flags[1])):
            words, flags[1][group] = flags[1][group], 0
            while words:
                word = group * 64 + lowest_bit(words)
                words &= words - np.uint64(1)
                left, flags[0][word] = flags[0][word], 0
                while left:
                    found[count] = word * 64 + lowest_bit(left)
                    left &= left - np.uint64(1)
                    count += 1
        starts[row + 1] = count
    return starts, found[: starts[-1]]


@jit
def _flag(items: Array, flags: tuple[Array, Array]) -> None:
    for item in items:
        flags[0][item >> 6] |= np.uint64(1) << np.uint64(item & 63)
        flags[1][item >> 12] |= np.uint64(1) << np.uint64(item >> 6 & 63)
