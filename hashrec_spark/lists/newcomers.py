"""Give users with no history their segment's list, and leave the others to the family's scorer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core.candidates import Candidates, Origin, Queries, Reasons, Scorer
from hashrec_spark.core.nearest import scattered
from hashrec_spark.engine.base import Shared
from hashrec_spark.engine.packing import Block
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.engine.spaces import Space
from hashrec_spark.families.data import INTERACTIONS, TRUST
from hashrec_spark.families.plug import Plug
from hashrec_spark.kernels import topk


@dataclass(frozen=True)
class WithNewcomers:
    """A plug around another."""

    others: Plug
    users: Space
    segments: Sharded
    """int32, for each user: their row of ``lists``, or -1."""
    lists: Shared[tuple[Array, Array]]
    """int32 (segments, n) items, padded with -1, and their float32 merits."""

    @property
    def numbers_a_query(self) -> int:
        return self.others.numbers_a_query

    def scorer(self) -> _Scorer:
        return _Scorer(self.others.scorer(), *self.lists.load())

    def queries(self, block: Block, keys: Array) -> _Users:
        _, start, stop = block.span
        active = self.users.occurs_in(INTERACTIONS, TRUST, start=start, stop=stop, column=0)
        segments = np.where(active[keys[0] - start], -1, self.segments.take(keys[0]))
        return _Users(self.others.queries(block, keys), segments)


@dataclass(frozen=True)
class _Users:
    others: Queries
    segments: Array

    def __len__(self) -> int:
        return len(self.segments)

    def take(self, rows: Array) -> _Users:
        return _Users(self.others.take(rows), self.segments[rows])


@dataclass(frozen=True)
class _Scorer:
    others: Scorer[Any]
    items: Array
    merits: Array

    @property
    def log_odds(self) -> float:
        return self.others.log_odds

    def catalogue(self, order: Array, build: topk.Builder = topk.catalogue) -> tuple[Any, Array]:
        return self.others.catalogue(order, build), order

    def candidates(
        self,
        catalogue: tuple[Any, Array],
        queries: _Users,
        excluded: Csr,
        depth: int,
        also: Array | None = None,
    ) -> Candidates:
        found = self.others.candidates(catalogue[0], queries.others, excluded, depth, also)
        if not len(rows := np.flatnonzero(queries.segments >= 0)):
            return found
        items, barred = self.items[queries.segments[rows]], excluded.take(rows)
        pairs = np.arange(len(rows))[:, None] << 32 | items
        unwanted = np.isin(pairs, barred.rows.astype(np.int64) << 32 | barred.columns)
        items[unwanted | ~np.isin(items, catalogue[1])] = -1
        origins = np.full(items.shape, Origin.popular, np.uint8)
        own = Candidates(items, self.merits[queries.segments[rows]], origins)
        rest = np.flatnonzero(queries.segments < 0)
        return scattered(len(queries), (rest, Candidates(*(a[rest] for a in found))), (rows, own))

    def explain(
        self, catalogue: tuple[Any, Array], queries: _Users, excluded: Csr, depth: int, lists: Array
    ) -> Reasons:
        new = queries.segments[:, None] >= 0
        asked = catalogue[0], queries.others, excluded, depth, np.where(new, -1, lists)
        names, signals, because = self.others.explain(*asked)
        return Reasons(
            (*names, "trending"), np.where(new, len(names), signals), np.where(new, -1, because)
        )
