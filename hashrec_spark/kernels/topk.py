"""Exact top-k by a weighted sum of Hamming distances. Every list comes from this one scan."""

from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.kernels.bits import popcount
from hashrec_spark.kernels.jit import jit
from hashrec_spark.kernels.lanes import aligned
from hashrec_spark.kernels.lookup import LARGEST_ENTRY, STRIDE, TILE, lowest_bit, sum_tile

_BATCH = 64  # queries that share a pass over the items, and one word of exclusion flags


class Catalogue(NamedTuple):
    """The eligible items, laid out for the scan in the order that breaks ties."""

    items: Array
    """int32: the item at each position."""
    positions: Array
    """int32: the position of each item. Those that are not eligible share one past the end."""
    codes: Array
    planes: Array
    """uint8 (tiles, nibbles, TILE): the codes, four bits to a byte."""


def catalogue(codes: Array, bits: int, order: Array) -> Catalogue:
    """``order`` lists the eligible rows of ``codes``. At equal distance the earlier one wins."""
    positions = np.full(len(codes), len(order), np.int32)
    positions[order] = np.arange(len(order))
    ordered = codes[order]
    shape = (-(-len(order) // TILE), -(-bits // (4 * STRIDE)) * STRIDE, TILE)
    planes = aligned(shape, np.uint8)
    _fill_planes(ordered.view(np.uint8), planes)
    return Catalogue(order.astype(np.int32), positions, ordered, planes)


def nearest(
    items: Catalogue,
    queries: Array,
    n: int,
    excluded: Csr | None = None,
    weights: Array | None = None,
) -> tuple[Array, Array]:
    """The ``n`` nearest items to each query, nearest first, and their distances.

    ``queries`` is (q, words), or (q, codes, words) with small whole ``weights``, (codes,) or
    (q, codes). ``excluded`` has a row of items for each query. Both results are int32 (q, n), and
    a list that runs out of items ends in -1.
    """
    if queries.ndim == 2:
        queries = queries[:, None]
    each = np.empty(queries.shape[:2], np.int64)
    each[:] = 1 if weights is None else weights
    excluded = excluded or Csr.empty(len(queries))
    found = np.full((len(queries), n), -1, np.int32)
    distances = np.full((len(queries), n), -1, np.int32)
    if found.size:
        queries = np.ascontiguousarray(queries)
        _scan(items, queries, each, excluded.indptr, excluded.columns, found, distances)
    return found, distances


@jit
def _fill_planes(code_bytes: Array, planes: Array) -> None:
    for item in range(len(code_bytes)):
        for nibble in range(planes.shape[1]):
            value = code_bytes[item, nibble >> 1] >> (4 * (nibble & 1))
            planes[item // TILE, nibble, item % TILE] = value & 15


@jit
def _fill_tables(codes: Array, weights: Array, scale: int, tables: Array) -> int:
    """Fill one query's tables. A distance is at least the result plus ``scale`` times a sum."""
    offset = 0
    costs = np.empty(16, np.int64)
    for nibble in range(len(tables)):
        least = 1 << 60
        for value in range(16):
            cost = 0
            for code in range(len(codes)):
                own = codes[code, nibble >> 4] >> np.uint64(4 * (nibble & 15))
                cost += weights[code] * popcount((own ^ np.uint64(value)) & np.uint64(15))
            costs[value] = cost
            least = min(least, cost)
        offset += least
        for value in range(16):
            cost = costs[value] - least
            tables[nibble, value] = cost if scale == 1 else cost // scale
    return offset


@jit
def _scan(
    items: Catalogue,
    queries: Array,
    weights: Array,
    excluded_starts: Array,
    excluded: Array,
    found: Array,
    distances: Array,
) -> None:
    """Select by counting. Each query has a limit: the distance of its n-th best so far.

    Only a nearer item is kept, so of two at one distance the earlier stays.
    """
    planes, codes, positions, ids = items.planes, items.codes, items.positions, items.items
    n, size, nibbles = found.shape[1], len(ids), planes.shape[1]
    farthest = 0
    for query in range(len(queries)):
        weight = 0
        for code in range(queries.shape[1]):
            weight += weights[query, code]
        farthest = max(farthest, weight * nibbles * 4)
    # Near items are within half of the range, and a sum that stops at 255 is still a lower bound.
    scale = max(1, -(-farthest // min(512, nibbles * LARGEST_ENTRY)))

    barred = np.zeros(size + TILE, np.uint64)
    barred[size:] = ~np.uint64(0)
    most = min(_BATCH, len(queries))
    tables = np.empty((most, nibbles, 16), np.uint8)
    state = np.empty((most, 5), np.int64)  # limit, nearer than it, kept, offset, greatest sum
    counts = np.empty((most, farthest + 2), np.int32)
    kept = np.empty((most, 4 * n + TILE, 2), np.int32)
    sums = np.empty(TILE + TILE // 8, np.uint8)
    flags = sums[TILE:].view(np.uint64)

    for first in range(0, len(queries), _BATCH):
        batch = min(_BATCH, len(queries) - first)
        counts[:] = 0
        for q in range(batch):
            offset = _fill_tables(queries[first + q], weights[first + q], scale, tables[q])
            state[q, 0], state[q, 1], state[q, 2] = farthest + 1, 0, 0
            state[q, 3], state[q, 4] = offset, 255
            for entry in range(excluded_starts[first + q], excluded_starts[first + q + 1]):
                barred[positions[excluded[entry]]] |= np.uint64(1) << np.uint64(q)

        for tile in range(len(planes)):
            for q in range(batch):
                if state[q, 0] <= state[q, 3]:  # nothing can be nearer
                    continue
                if not sum_tile(planes, tile, tables, q, nibbles, state[q, 4], sums):
                    continue
                limit, nearer, held, offset = state[q, 0], state[q, 1], state[q, 2], state[q, 3]
                if held > 4 * n:
                    before, held, level = held, 0, n - nearer
                    for at in range(before):
                        distance = kept[q, at, 0]
                        level -= distance == limit
                        kept[q, held, 0], kept[q, held, 1] = distance, kept[q, at, 1]
                        held += (distance < limit) | ((distance == limit) & (level >= 0))
                for word in range(TILE // 64):
                    left = flags[word]
                    while left:
                        lane = word * 64 + lowest_bit(left)
                        left &= left - np.uint64(1)
                        position = tile * TILE + lane
                        distance = offset + scale * sums[lane]
                        if distance >= limit or (barred[position] >> np.uint64(q)) & np.uint64(1):
                            continue
                        if scale > 1 or sums[lane] == 255:
                            distance = 0
                            for code in range(queries.shape[1]):
                                for w in range(codes.shape[1]):
                                    differing = queries[first + q, code, w] ^ codes[position, w]
                                    distance += weights[first + q, code] * popcount(differing)
                            if distance >= limit:
                                continue
                        kept[q, held, 0], kept[q, held, 1] = distance, position
                        held += 1
                        counts[q, distance] += 1
                        nearer += 1
                        while nearer >= n:
                            limit -= 1
                            nearer -= counts[q, limit]
                room = max(limit - 1 - offset, 0)
                state[q, 0], state[q, 1], state[q, 2] = limit, nearer, held
                state[q, 4] = min(room if scale == 1 else room // scale, 255)

        for q in range(batch):
            limit, start = state[q, 0], 0
            for distance in range(limit + 1):
                counts[q, distance], start = start, start + counts[q, distance]
            for at in range(state[q, 2]):
                distance = kept[q, at, 0]
                if distance <= limit and counts[q, distance] < n:
                    found[first + q, counts[q, distance]] = ids[kept[q, at, 1]]
                    distances[first + q, counts[q, distance]] = distance
                    counts[q, distance] += 1
        for entry in range(excluded_starts[first], excluded_starts[first + batch]):
            if positions[excluded[entry]] < size:
                barred[positions[excluded[entry]]] = 0
