"""The kernel of ``topk``: read tiles of items, and keep each query's nearest."""

from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, aligned
from hashrec_spark.kernels.bits import popcount
from hashrec_spark.kernels.jit import jit
from hashrec_spark.kernels.lookup import LARGEST_ENTRY, STRIDE, TILE, at_most, lowest_bit, sum_tile

U = np.uint64  # an unsigned index is not checked for being negative
_BATCH = 64  # queries that share a pass over all the tiles
_WORDS = TILE // 64
_RANK = 2**32 - 1  # a key is a distance, and then these bits of a rank


class Tiles(NamedTuple):
    positions: Array
    """int32: the position of each item, or -1."""
    codes: Array
    """By position."""
    planes: Array
    """uint8 (tiles, nibbles, TILE): the codes again, four bits to a byte."""


class Eligible(NamedTuple):
    mask: Array
    """uint64: a bit for each position."""
    ranks: Array
    """int32: each position's place in the order that breaks ties. Empty if that is their own."""


class Probes(NamedTuple):
    tiles: Array
    """int32 (queries, p), nearest first."""
    distances: Array
    slack: int


def tiled(codes: Array, bits: int, members: Array) -> Tiles:
    """``members`` has the row of ``codes`` for each position, or -1 to leave it empty."""
    positions = np.full(len(codes) + 1, -1, np.int32)
    positions[members] = np.arange(len(members), dtype=np.int32)
    ordered = codes.take(members, axis=0)
    planes = aligned((-(-len(members) // TILE), -(-bits // (4 * STRIDE)) * STRIDE, TILE), np.uint8)
    _fill_planes(ordered, planes)
    return Tiles(positions[:-1], ordered, planes)


@jit
def _fill_planes(codes: Array, planes: Array) -> None:
    words = np.empty(TILE, np.int64)
    for tile in range(len(planes)):
        count = min(TILE, len(codes) - tile * TILE)
        for nibble in range(planes.shape[1]):
            for lane in range(0 if nibble & 15 else count):
                words[lane] = codes[U(tile * TILE + lane), nibble >> 4]
            for lane in range(count):
                planes[tile, nibble, lane] = (words[lane] >> (4 * (nibble & 15))) & 15


@jit
def _fill_tables(codes: Array, weights: Array, scale: int, tables: Array) -> int:
    """Fill one query's tables. A distance is at least the result plus ``scale`` times a sum."""
    offset = 0
    for nibble in range(len(tables)):
        none = a = b = c = d = 0  # the cost of no bit set, and what setting each adds to that
        for code in range(len(codes)):
            own, weight = np.int64(codes[code, nibble >> 4] >> U(4 * (nibble & 15))), weights[code]
            none += weight * popcount(U(own & 15))
            a, b = a + weight * (1 - (own << 1 & 2)), b + weight * (1 - (own & 2))
            c, d = c + weight * (1 - (own >> 1 & 2)), d + weight * (1 - (own >> 2 & 2))
        least = min(a, 0) + min(b, 0) + min(c, 0) + min(d, 0)
        offset += none + least
        for value in range(16):
            cost = a * (value & 1) + b * (value >> 1 & 1) + c * (value >> 2 & 1) + d * (value >> 3)
            tables[nibble, value] = cost - least if scale == 1 else U(cost - least) // U(scale)
    return offset


@jit
def _keep_least(keys: Array, count: int, limit: int, shift: int, spare: Array) -> int:
    """Drop the keys beyond the distance ``limit``, and radix-sort the rest from bit ``shift`` on.

    ``spare`` is 256 longer than ``keys``. Returns how many are left.
    """
    held = varying = 0
    for at in range(count):
        keys[U(held)] = keys[at]
        held += keys[at] >> 32 <= limit
    for at in range(held):
        varying |= keys[at] ^ keys[0]
    bits = 8 if held > 64 else 5  # few keys want few counters
    last = (1 << bits) - 1
    while varying >> shift:
        shift += lowest_bit(U(varying >> shift))
        for digit in range(last + 1):
            spare[digit] = 0
        for at in range(held):
            spare[U(keys[at] >> shift & last)] += 1
        start = 256
        for digit in range(last + 1):
            spare[digit], start = start, start + spare[digit]
        for at in range(held):
            place = spare[U(keys[at] >> shift & last)]
            spare[U(place)], spare[U(keys[at] >> shift & last)] = keys[at], place + 1
        for at in range(held):
            keys[at] = spare[U(256 + at)]
        shift += bits
    return held


@jit
def _nth_least(sums: Array, allowed: Array, n: int) -> int:
    """Of a tile's allowed sums, or 255 if there are fewer."""
    found = 0
    for bit in range(7, -1, -1):
        count = 0
        for word in range(_WORDS):
            count += popcount(at_most(sums, 64 * word, found + (1 << bit) - 1) & allowed[word])
        found += (count < n) << bit
    return found


@jit
def scan(
    tiles: Tiles,
    eligible: Eligible,
    items: Array,
    asked: tuple[Array, Array, Array, Array],
    rows: Array,
    probes: Probes,
    results: Array,
) -> Array:
    """Fill in the items and distances of ``rows``, and say which of them ran out of probes.

    ``asked`` is the queries, their weights, and the ``indptr`` and ``columns`` of exclusions. Each
    query has a limit: the distance of its n-th best so far, which is found by counting.
    """
    (positions, codes, planes), (mask, ranks) = tiles, eligible
    (queries, weights, starts, excluded), (probed, centres, slack) = asked, probes
    n, nibbles, heaviest = results.shape[2], planes.shape[1], 0
    state = np.empty((_BATCH, 6), np.int64)
    for row in rows:
        weight = 0
        for code in range(queries.shape[1]):
            weight += weights[row, code]
        heaviest = max(heaviest, weight)
    farthest = heaviest * nibbles * 4
    # Near items are within half of the range, and a sum that stops at 255 is still a lower bound.
    scale = max(1, -(-farthest // min(512, nibbles * LARGEST_ENTRY)))
    # Where items come in the order of their ranks, one at the limit is too late to count.
    ties, shift = (_RANK, 0) if len(ranks) else (0, 32)

    most, room = 1 if len(probed) else min(_BATCH, len(rows)), 4 * min(n, len(items)) + TILE
    barred, unfinished = np.zeros((len(mask), most), np.int64), np.empty(len(rows), np.bool_)
    tables, sums = np.empty((most, nibbles, 16), np.uint8), np.empty(TILE, np.uint8)
    counts, allowed = np.empty((most, farthest + 2), np.int64), np.empty(_WORDS, np.uint64)
    kept, spare = np.empty((most, room + TILE), np.int64), np.empty(room + TILE + 256, np.int64)

    for first in range(0, len(rows), most):
        batch, margin = min(most, len(rows) - first), 0
        for q in range(batch):
            row = rows[first + q]
            offset = _fill_tables(queries[row], weights[row], scale, tables[q])
            # The limit, those nearer, those kept, the greatest sum, and the least key refused.
            state[q, 0], state[q, 1], state[q, 2], state[q, 3] = farthest + 1, 0, 0, 255
            state[q, 4], state[q, 5], unfinished[first + q] = (farthest + 1) << 32, offset, False
            for distance in range(farthest + 2):
                counts[q, distance] = 0
            for entry in range(starts[row], starts[row + 1]):
                position = np.int64(positions[excluded[entry]])
                if position >= 0:
                    barred[position >> 6, q] |= 1 << (position & 63)
        for code in range(queries.shape[1]):
            margin += slack * weights[rows[first], code]

        for step in range(probed.shape[1] if len(probed) else len(planes)):
            tile = step
            if len(probed):
                full = state[0, 0] <= farthest
                if full and centres[first, step] > state[0, 0] + margin:
                    break
                tile, unfinished[first] = probed[first, step], step == probed.shape[1] - 1
            for q in range(batch):
                if not sum_tile(planes, tile, tables, q, nibbles, state[q, 3], sums):
                    continue
                limit, nearer, held = state[q, 0], state[q, 1], state[q, 2]
                refused, offset, row = state[q, 4], state[q, 5], rows[first + q]
                for word in range(_WORDS):
                    own = U(tile * _WORDS + word)
                    allowed[word] = mask[own] & ~U(barred[own, q])
                greatest = state[q, 3]
                if greatest == 255 and scale == 1:  # so that a first tile is not kept whole
                    greatest = _nth_least(sums, allowed, n)
                for word in range(_WORDS):
                    left = at_most(sums, 64 * word, greatest) & allowed[word]
                    while left:
                        position = tile * TILE + 64 * word + lowest_bit(left)
                        left &= left - U(1)
                        found = np.int64(sums[U(position & (TILE - 1))])
                        distance = offset + found
                        if scale > 1 or found == 255:
                            distance = 0
                            for code in range(queries.shape[1]):
                                for w in range(codes.shape[1]):
                                    differing = queries[row, code, w] ^ codes[position, w]
                                    distance += weights[row, code] * popcount(differing)
                        key = distance << 32 | (ranks[U(position)] if ties else position)
                        kept[q, U(held)] = key
                        held += key < refused
                        nearer += distance < limit
                        counts[q, U(distance)] += 1
                while nearer >= n:
                    limit -= 1
                    nearer -= counts[q, limit]
                refused = min(refused, limit << 32 | ties)
                if held > room:
                    held = min(n, _keep_least(kept[q], held, limit, shift, spare))
                    refused = min(refused, kept[q, n - 1])
                greatest = max(((refused - 1) >> 32) - offset, 0)
                state[q, 0], state[q, 1], state[q, 2], state[q, 4] = limit, nearer, held, refused
                state[q, 3] = min(greatest if scale == 1 else greatest // scale, 255)

        for q in range(batch):
            row = rows[first + q]
            held = _keep_least(kept[q], state[q, 2], state[q, 0], shift, spare)
            for at in range(n):
                results[0, row, at] = items[U(kept[q, at] & _RANK)] if at < held else -1
                results[1, row, at] = kept[q, at] >> 32 if at < held else -1
            for entry in range(starts[row], starts[row + 1]):
                position = np.int64(positions[excluded[entry]])
                if position >= 0:
                    barred[position >> 6, q] = 0
    return unfinished
