"""Pool each user's candidates, and work out the signals of each.

A candidate's signals are groups of eight floats. The first two groups are sums over table rows,
as shares of the best sum among the items that the user has not met. So a signal depends on the
user and the item, and never on what the filters have left.
"""

from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.kernels.cooccurrence import BINS, threshold
from hashrec_spark.kernels.jit import jit
from hashrec_spark.kernels.lanes import load, maximum, prefetch, store, total, width, zeros

GROUP = 8
NEIGHBOURS, NEXT = 0, 8
"""Where each group of sums starts. What comes next has only the first four weightings."""
TRUST, SEGMENT, ATTRIBUTE, SECOND_HOP = range(12, 16)
SUMS = 16

U = np.uint64
_G, _S = width(GROUP), width(SUMS)
_SEEDS, _HOP = 12, 48  # the second hop starts from this many items, and reads this much of a row


class Lookup(NamedTuple):
    """Each user's rows of one table."""

    asked: Csr
    """The columns are rows of ``table``, and the values say how many of their entries to read."""
    weights: Array
    """float32 (entries, GROUP)."""
    table: Csr
    group: int
    lanes: Array
    """float32 (GROUP,): 1 for each weight that counts."""


def padded(lookups: tuple[Lookup, ...]) -> tuple[Lookup, ...]:
    """With empty ones up to the five that the blend has, so that ``pool`` is compiled once."""
    empty = Lookup(Csr.empty(len(lookups[0].asked.indptr) - 1), *lookups[0][1:])
    return *lookups, *[empty] * (5 - len(lookups))


@jit
def pool(
    lookups: tuple[Lookup, ...],
    own: Csr,
    given: Array,
    excluded: Csr,
    eligible: Array,
    say: Array,
    wanted: int,
    slots: Array,
    sums: Array,
) -> tuple[Array, Array, Array, Array]:
    """Each user's candidates (n, c), their shares (n, c, SUMS), their entries in ``own`` or -1,
    and the best sums (n, SUMS).

    They are those of ``given`` (n, g), and about ``wanted`` more whose shares, weighed by ``say``,
    are greatest; the values of ``own`` add to that.
    ``slots`` (items,) and ``sums`` (room, SUMS) are zero before and after.
    """
    users, room, most = len(given), len(sums), given.shape[1] + wanted + wanted // 4
    found, entries = np.empty((users, most), np.int32), np.empty((users, most), np.int32)
    shares = np.empty((users, most, SUMS), np.float32)
    bests = np.empty((users, SUMS), np.float32)
    touched, keys = np.empty(room, np.int32), np.empty(room, np.float32)
    labels, ranked = np.empty(_SEEDS, np.int32), np.empty(_SEEDS, np.float32)
    bins, passed = np.empty(BINS, np.int32), np.empty(room, np.int32)
    scale, bits = np.empty(SUMS, np.float32), keys.view(np.int32)
    near_starts, near, nearness = lookups[0].table
    # An unsigned index is not checked for being negative, which these loops would feel.
    for user in range(users):
        # Slot 0 stands for every item that has none, and the user's own items have the next.
        first = own.indptr[user]
        count = strangers = own.indptr[user + 1] - first + 1
        for slot in range(1, count):
            item = own.columns[first + slot - 1]
            slots[U(item)], touched[U(slot)] = slot, item
        for (ends, rows, reads), weights, (starts, items, values), group, lanes in lookups:
            used, last = load(lanes, 0, _G), len(rows) - 1
            for entry in range(ends[user], ends[user + 1]):
                prefetch(starts, rows[U(min(entry + 24, last))])
                soon = min(entry + 10, last)
                ahead = starts[U(rows[U(soon)])]
                for line in range(0, min(int(reads[U(soon)]), 64) + 15, 16):
                    prefetch(items, ahead + line)
                    prefetch(values, ahead + line)
                row, weight = np.int64(rows[U(entry)]), load(weights, entry * GROUP, _G) * used
                start, free = starts[U(row)], room - 1 - count - given.shape[1]
                stop = min(starts[U(row + 1)], start + min(int(reads[U(entry)]), free))
                for at in range(start, stop):
                    item = items[U(at)]
                    known = np.int64(slots[U(item)])
                    slot = known | (count & -np.int64(known == 0))
                    slots[U(item)], touched[U(count)] = slot, item
                    count += known == 0
                    place = slot * SUMS + group
                    store(sums, place, load(sums, place, _G) + weight * values[U(at)])
        reached, best = count, zeros(_S)
        for slot in range(strangers, count):
            best = maximum(best, load(sums, slot * SUMS, _S))
        store(scale, 0, best)
        store(bests, user * SUMS, best)
        for lane in range(SUMS):
            scale[lane] = 1 / scale[lane] if scale[lane] > 1e-30 else 0
        weighed = load(scale, 0, _S) * load(say, 0, _S)
        for at in range(given.shape[1]):
            item = given[user, at]
            if item >= 0 and slots[U(item)] == 0:
                slots[U(item)], touched[U(count)] = count, item
                count += 1
        seeds, bar = 0, np.float32(0)
        for slot in range(1, count):
            key, item = total(load(sums, slot * SUMS, _S) * weighed), touched[U(slot)]
            if slot < strangers:
                key += own.values[U(first + slot - 1)]
            elif key > bar:
                place = min(seeds, _SEEDS - 1)
                while place and ranked[place - 1] < key:
                    ranked[place], labels[place] = ranked[place - 1], labels[place - 1]
                    place -= 1
                ranked[place], labels[place], seeds = key, item, min(seeds + 1, _SEEDS)
                bar = ranked[_SEEDS - 1] if seeds == _SEEDS else bar
            keys[U(slot)] = key if eligible[U(item)] else np.float32(-1)
        for seed in range(seeds):
            for line in range(0, _HOP, 16):
                prefetch(near, near_starts[labels[seed]] + line)
                prefetch(nearness, near_starts[labels[seed]] + line)

        for at in range(excluded.indptr[user], excluded.indptr[user + 1]):
            keys[U(slots[U(excluded.columns[U(at)])])] = -1
        keys[0], taken = -1, 0
        for at in range(given.shape[1]):
            item = given[user, at]
            if item >= 0 and keys[U(slots[U(item)])] >= 0:
                found[user, taken], keys[U(slots[U(item)])] = item, -1
                taken += 1
        least, held = threshold(bits, count, wanted, bins), 0
        for slot in range(1, count):
            passed[U(held)] = slot
            held += bits[U(slot)] >= least
        for last_step in range(2):
            for at in range(held):
                slot = passed[U(at)]
                if (bits[U(slot)] < least + 2**20) == last_step and taken < most:
                    found[user, taken] = touched[U(slot)]
                    taken += 1

        highest = np.float32(0)
        for seed in range(seeds):
            start = near_starts[labels[seed]]
            for at in range(start, min(start + _HOP, near_starts[labels[seed] + 1])):
                slot = slots[U(near[U(at)])]
                added = sums[U(slot), SECOND_HOP] + ranked[seed] * nearness[U(at)]
                sums[U(slot), SECOND_HOP] = added
                highest = max(highest, added * ((slot >= strangers) & (slot < reached)))
        scale[SECOND_HOP] = 1 / highest if highest > 1e-30 else 0
        for at in range(taken):
            slot, cell = slots[U(found[user, at])], user * most + at
            store(shares, cell * SUMS, load(sums, slot * SUMS, _S) * load(scale, 0, _S))
            entries[user, at] = first + slot - 1 if slot < strangers else -1
        for at in range(taken, most):
            found[user, at] = entries[user, at] = -1
        store(sums, 0, zeros(_S))
        for slot in range(1, count):
            store(sums, slot * SUMS, zeros(_S))
            slots[U(touched[U(slot)])] = 0
    return found, shares, entries, bests
