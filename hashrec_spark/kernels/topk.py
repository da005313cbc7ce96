"""Top-k by a weighted sum of Hamming distances. Every list comes from this one scan.

It reads every tile of items or, with an index, only the tiles whose centres are near.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.kernels.bits import pack
from hashrec_spark.kernels.clustering import balls, clusters
from hashrec_spark.kernels.lookup import TILE
from hashrec_spark.kernels.scan import Eligible, Probes, Tiles, scan, tiled

INDEXED_FROM = 200_000
"""Fewer eligible items than this are always scanned whole."""
_PROBES = 8, 48, 384, 2048  # tiles offered to a query, in turn, until it needs no more; then all
_ITEMS_A_PROBE = 7  # an offer with fewer tiles than this suggests is not worth making
_NESTED_FROM = 4096  # centres, from which they have an index of their own
_HEAD_START = 32  # bits: the most that a tile counts as nearer than its centre
_EVERY_TILE = Probes(np.empty((0, 0), np.int32), np.empty((0, 0), np.int32), 0)


class Catalogue(NamedTuple):
    """The eligible items, laid out for the scan."""

    items: Array
    """int32, in the order that breaks ties."""
    tiles: Tiles
    eligible: Eligible
    centres: Catalogue | None = None
    """Of the tiles, if each holds a cluster."""
    owner: Index | None = None
    """Its slack, which may be changed between searches, says how far they go."""


def catalogue(codes: Array, bits: int, order: Array) -> Catalogue:
    """``order`` lists the eligible rows of ``codes``. At equal distance the earlier one wins."""
    mask = np.arange(-(-len(order) // TILE) * TILE) < len(order)
    eligible = Eligible(_words(mask), np.empty(0, np.int32))
    return Catalogue(order.astype(np.int32), tiled(codes, bits, order), eligible)


Builder = Callable[[Array, int, Array], Catalogue]
"""``catalogue``, or that of an ``Index``."""


class Index:
    """Inverted lists of the items of ``order``, which come most popular first. A list is a tile.

    A search reads tiles nearest first, where a tile is as near as its centre less half its radius.
    It ends at the first tile that is more than ``slack`` bits beyond its n-th best item. So it goes
    further by itself where filters and exclusions leave little. With no ``slack``, it is exact.
    """

    def __init__(self, order: Array, slack: int | None = None) -> None:
        self.order, self.slack = order, slack
        self._built: dict[tuple[int, int], tuple[Array, Tiles, Catalogue]] = {}

    @property
    def used(self) -> bool:
        return bool(self._built)

    def catalogue(self, codes: Array, bits: int, order: Array) -> Catalogue:
        """Of some of the items. Large ones share the tiles of their codes, and differ in a mask."""
        if len(order) < INDEXED_FROM:
            return catalogue(codes, bits, order)
        if (key := (id(codes), bits)) not in self._built:
            self._built[key] = codes, *self._build(codes, bits, self.order)
        return self._masked(order, *self._built[key][1:])

    def _masked(self, order: Array, tiles: Tiles, centres: Catalogue) -> Catalogue:
        ranks = np.full(len(tiles.planes) * TILE, -1, np.int32)
        ranks[tiles.positions[order]] = np.arange(len(order), dtype=np.int32)
        eligible = Eligible(_words(ranks >= 0), ranks)
        return Catalogue(order.astype(np.int32), tiles, eligible, centres, self)

    def _build(self, codes: Array, bits: int, order: Array) -> tuple[Tiles, Catalogue]:
        members = clusters(codes.take(order, axis=0), TILE)
        tiles = tiled(codes, bits, np.where(members < 0, -1, order[members]).ravel())
        centres, radii = balls(tiles.codes, np.count_nonzero(members >= 0, axis=1), TILE)
        # So that the scan itself orders the tiles, a centre gets a further word, in which the
        # queries have no bit set, and it has the more the narrower its cluster is.
        narrow = pack(_HEAD_START - radii[:, None] // 2 - np.arange(_HEAD_START))
        longer, every = 64 * codes.shape[1] + _HEAD_START, np.arange(len(centres), dtype=np.int32)
        listed = np.hstack((centres, narrow)), longer, every
        if len(centres) < _NESTED_FROM:
            return tiles, catalogue(*listed)
        return tiles, self._masked(every, *self._build(*listed))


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
    queries = np.ascontiguousarray(queries[:, None] if queries.ndim == 2 else queries)
    each = np.empty(queries.shape[:2], np.int64)
    each[:] = 1 if weights is None else weights
    excluded = excluded or Csr.empty(len(queries))
    results = np.empty((2, len(queries), n), np.int32)
    asked, rows = (queries, each, *excluded[:2]), np.arange(len(queries) if n else 0)
    centres, slack = items.centres, items.owner.slack if items.owner else None
    for count in _PROBES:
        if centres is None or slack is None or count > len(centres.items) // 2 or not len(rows):
            break
        if count * _ITEMS_A_PROBE < n:
            continue
        longer = np.zeros((len(rows), queries.shape[1], queries.shape[2] + 1), np.uint64)
        longer[:, :, :-1] = queries[rows]
        tiles, distances = nearest(centres, longer, count, None, each[rows])
        turns = np.argsort(tiles[:, 0])  # like queries then find their tiles in the CPU's cache
        rows, probes = rows[turns], Probes(tiles[turns], distances[turns], slack + _HEAD_START)
        rows = rows[scan(items.tiles, items.eligible, items.items, asked, rows, probes, results)]
    if len(rows):
        scan(items.tiles, items.eligible, items.items, asked, rows, _EVERY_TILE, results)
    return results[0], results[1]


def _words(mask: Array) -> Array:
    return np.packbits(mask, bitorder="little").view(np.uint64)
