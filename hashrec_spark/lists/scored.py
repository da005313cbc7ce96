"""The scorer for lists that were counted beforehand, so that the rules hold for them too."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core.candidates import Candidates, Origin, Reasons
from hashrec_spark.core.rules import as_rows
from hashrec_spark.engine.spaces import Space
from hashrec_spark.lists.filters import listed_order
from hashrec_spark.lists.rules import SharedRules


@dataclass(frozen=True)
class Offers:
    """Queries that bring their own candidates: a row each, best first, with scores as values."""

    entries: Csr

    @classmethod
    def of(cls, entries: Csr) -> Offers:
        """From rows in any order. Of equal scores, the lower index wins."""
        order = np.lexsort((entries.columns, -entries.values, entries.rows))
        return cls(Csr(entries.indptr, entries.columns[order], entries.values[order]))

    def __len__(self) -> int:
        return len(self.entries.indptr) - 1

    def take(self, rows: Array) -> Offers:
        return Offers(self.entries.take(rows))


@dataclass(frozen=True)
class Scored:
    size: int
    """The number of items."""
    reason: str
    origin: Origin
    log_odds: float = 0

    def catalogue(self, order: Array, build: object = None) -> Array:
        eligible = np.zeros(self.size, np.bool_)
        eligible[order] = True
        return eligible

    def candidates(
        self,
        catalogue: Array,
        queries: Offers,
        excluded: Csr,
        depth: int,
        also: Array | None = None,
    ) -> Candidates:
        offered = queries.entries.where(catalogue[queries.entries.columns])
        offered = offered.where(~within(offered, excluded))
        kept = _places(offered) < depth
        offered = offered.where(kept if also is None else kept | within(offered, as_rows(also)))
        shape = len(queries), offered.lengths.max(initial=1)
        items, scores = np.full(shape, -1, np.int32), np.zeros(shape, np.float32)
        at = offered.rows, _places(offered)
        items[at], scores[at] = offered.columns, offered.values
        return Candidates(items, scores, np.full(shape, self.origin, np.uint8))

    def explain(
        self, catalogue: Array, queries: Offers, excluded: Csr, depth: int, lists: Array
    ) -> Reasons:
        return Reasons.only(self.reason, lists)


def eligible(items: Space, rules: SharedRules | None) -> Array:
    """The items that the filters and ``where`` let through."""
    order = listed_order(items, np.zeros(len(items), np.int32))
    return rules.items.load().meeting("eligible", order) if rules else order


def _places(entries: Csr) -> Array:
    return np.asarray(np.arange(len(entries.columns)) - entries.indptr[entries.rows])


def within(entries: Csr, others: Csr) -> Array:
    return np.isin(*(own.rows.astype(np.int64) << 32 | own.columns for own in (entries, others)))
