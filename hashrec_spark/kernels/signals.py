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
    empty = lookups[0]._replace(asked=Csr.empty(len(lookups[0].asked.indptr) - 1))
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
    found, entries = np.full((users, most), -1, np.int32), np.full((users, most), -1, np.int32)
    shares = np.empty((users, most, SUMS), np.float32)
    bests = np.empty((users, SUMS), np.float32)
    touched, keys = np.empty(room, np.int32), np.empty(room, np.float32)
    labels, ranked = np.empty(_SEEDS, np.int32), np.empty(_SEEDS, np.float32)
    bins, passed = np.empty(BINS, np.int32), np.empty(room, np.int32)
    scale, neighbours = np.empty(SUMS, np.float32), lookups[0].table
    for user in range(users):
        # Slot 0 stands for every item that has none, and the user's own items have the next.
        first, count = own.indptr[user], 1
        for item in own.columns[first : own.indptr[user + 1]]:
            slots[item], touched[count] = count, item
            count += 1
        strangers = count
        for asked, weights, table, group, lanes in lookups:
            used = load(lanes, 0, _G)
            for entry in range(asked.indptr[user], asked.indptr[user + 1]):
                prefetch(table.indptr, asked.columns[min(entry + 12, len(asked.columns) - 1)])
                ahead = table.indptr[asked.columns[min(entry + 5, len(asked.columns) - 1)]]
                prefetch(table.columns, ahead)
                prefetch(table.values, ahead)
                prefetch(table.values, ahead + 16)
                row, weight = asked.columns[entry], load(weights, entry * GROUP, _G) * used
                start = table.indptr[row]
                stop = min(table.indptr[row + 1], start + np.int64(asked.values[entry]))
                for at in range(start, min(stop, start + room - 1 - count - given.shape[1])):
                    item = np.uint64(table.columns[np.uint64(at)])
                    fresh = slots[item] == 0
                    slot = slots[item] + fresh * count
                    slots[item], touched[np.uint64(count)] = slot, item
                    count += fresh
                    place = slot * SUMS + group
                    store(sums, place, load(sums, place, _G) + weight * table.values[np.uint64(at)])
        reached, best = count, zeros(_S)
        for slot in range(strangers, count):
            best = maximum(best, load(sums, slot * SUMS, _S))
        store(scale, 0, best)
        store(bests, user * SUMS, best)
        for lane in range(SUMS):
            scale[lane] = 1 / scale[lane] if scale[lane] > 1e-30 else 0
        weighed = load(scale, 0, _S) * load(say, 0, _S)
        for slot in range(1, count):
            keys[slot] = total(load(sums, slot * SUMS, _S) * weighed)
        for slot in range(1, strangers):
            keys[slot] += own.values[first + slot - 1]
        seeds, bar = 0, np.float32(0)
        for slot in range(strangers, count):
            if keys[slot] > bar:
                place = min(seeds, _SEEDS - 1)
                while place and ranked[place - 1] < keys[slot]:
                    ranked[place], labels[place] = ranked[place - 1], labels[place - 1]
                    place -= 1
                ranked[place], labels[place], seeds = (
                    keys[slot],
                    touched[slot],
                    min(seeds + 1, _SEEDS),
                )
                bar = ranked[_SEEDS - 1] if seeds == _SEEDS else bar
        for item in given[user]:
            if item >= 0 and slots[item] == 0:
                slots[item], touched[count], keys[count] = count, item, 0
                count += 1
        highest = np.float32(0)
        for seed in range(seeds):
            start = neighbours.indptr[labels[seed]]
            for at in range(start, min(start + _HOP, neighbours.indptr[labels[seed] + 1])):
                slot = slots[np.uint64(neighbours.columns[np.uint64(at)])]
                added = (
                    sums[np.uint64(slot), SECOND_HOP]
                    + ranked[seed] * neighbours.values[np.uint64(at)]
                )
                sums[np.uint64(slot), SECOND_HOP] = added
                highest = max(highest, added * ((slot >= strangers) & (slot < reached)))
        scale[SECOND_HOP] = 1 / highest if highest > 1e-30 else 0

        for slot in range(1, count):
            keys[slot] = keys[slot] if eligible[np.uint64(touched[slot])] else -1
        for item in excluded.columns[excluded.indptr[user] : excluded.indptr[user + 1]]:
            keys[slots[item]] = -1
        keys[0], taken = -1, 0
        for item in given[user]:
            if item >= 0 and keys[slots[item]] >= 0:
                found[user, taken], keys[slots[item]] = item, -1
                taken += 1
        bits = keys.view(np.int32)
        least = threshold(bits, count, wanted, bins)
        held = 0
        for slot in range(1, count):
            passed[np.uint64(held)] = slot
            held += bits[slot] >= least
        for low, high in ((least + 2**20, 2**31), (least, least + 2**20)):  # the last step last
            for at in range(held):
                if low <= bits[passed[at]] < high and taken < most:
                    found[user, taken] = touched[passed[at]]
                    taken += 1
        for at in range(taken):
            slot = slots[found[user, at]]
            store(
                shares, (user * most + at) * SUMS, load(sums, slot * SUMS, _S) * load(scale, 0, _S)
            )
            entries[user, at] = first + slot - 1 if slot < strangers else -1
        for slot in range(count):
            store(sums, slot * SUMS, zeros(_S))
            slots[touched[slot] if slot else 0] = 0
    return found, shares, entries, bests
