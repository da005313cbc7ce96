"""The plain scorer: the nearest codes, re-ranked by the factors where there are any."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core.candidates import Candidates, Origin, Reasons
from hashrec_spark.kernels import topk
from hashrec_spark.kernels.bits import distances, pack
from hashrec_spark.kernels.ranking import products
from hashrec_spark.kernels.topk import Builder, Catalogue, nearest

LOG_ODDS_OF_BITS = 32.0
"""In Hamming order, a boost of e makes up for one bit in 32."""


class Gathered(Protocol):
    """Rows that are not held in one piece."""

    def gather(self, rows: Array) -> tuple[Array, Array]:
        """An array that holds at least ``rows``, and where in it they are."""
        ...


@dataclass(frozen=True)
class Vectors:
    """The queries of ``Nearest``."""

    codes: Array
    """uint64 (n, words)."""
    factors: Array | None
    """bfloat16 (n, f)."""
    known: Array
    """bool (n,). The other queries get no candidates."""

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Array) -> Vectors:
        factors = None if self.factors is None else self.factors[rows]
        return Vectors(self.codes[rows], factors, self.known[rows])


@dataclass(frozen=True)
class Nearest:
    """A score is the product of the factors or, without them, the share of equal bits."""

    codes: Array
    """uint64 (items, words), with no bit set past ``bits``. ``first_bits`` sees to that."""
    bits: int
    likes: Array
    """(items,). An item without likes was not learned, and is never a candidate."""
    factors: Array | Gathered | None = None
    """bfloat16 (items, f)."""
    cosine: bool = False

    @property
    def log_odds(self) -> float:
        return LOG_ODDS_OF_BITS if self.factors is None else 0

    def catalogue(self, order: Array, build: Builder = topk.catalogue) -> Catalogue:
        return build(self.codes, self.bits, order[self.likes[order] > 0])

    def candidates(
        self,
        catalogue: Catalogue,
        queries: Vectors,
        excluded: Csr,
        depth: int,
        also: Array | None = None,
    ) -> Candidates:
        if not queries.known.all():
            rows = np.flatnonzero(queries.known)
            own = queries.take(rows), excluded.take(rows), depth
            found = self.candidates(catalogue, *own, None if also is None else also[rows])
            return scattered(len(queries), (rows, found))
        items, _ = nearest(catalogue, queries.codes, depth, excluded)
        if also is not None:
            items = np.hstack((items, also))
        origins = np.full(items.shape, Origin.model, np.uint8)
        return Candidates(items, self.scores(queries, np.maximum(items, 0)), origins)

    def scores(self, queries: Vectors, items: Array) -> Array:
        """float32, for int32 (n, c) items that are never -1."""
        if self.factors is None or queries.factors is None:
            apart = distances(queries.codes[:, None], self.codes[items])
            return np.asarray(1 - apart / self.bits, np.float32)
        if isinstance(self.factors, np.ndarray):
            return products(queries.factors, self.factors, items, self.cosine)
        return products(queries.factors, *self.factors.gather(items), self.cosine)

    def explain(
        self, catalogue: Catalogue, queries: Vectors, excluded: Csr, depth: int, lists: Array
    ) -> Reasons:
        return Reasons.only("codes" if self.factors is None else "factors", lists)


def first_bits(codes: Array, bits: int) -> Array:
    mask = pack(np.ones((1, bits)))
    return np.asarray(codes[:, : mask.shape[1]] & mask)


def scattered(count: int, *parts: tuple[Array, Candidates]) -> Candidates:
    """The candidates of ``count`` queries, from those of some of their rows."""
    shape = count, max(found.items.shape[1] for _, found in parts)
    whole = Candidates(np.full(shape, -1, np.int32), np.zeros(shape, "f4"), np.zeros(shape, "u1"))
    for rows, found in parts:
        for target, source in zip(whole, found, strict=True):
            target[rows, : source.shape[1]] = source
    return whole
