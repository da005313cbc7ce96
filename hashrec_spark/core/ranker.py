"""The one way to a list: retrieve, score, apply the rules, fill."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core.candidates import Candidates, Queries, Scorer
from hashrec_spark.core.draft import Draft, Lists, Retrieval
from hashrec_spark.core.popular import Popular
from hashrec_spark.core.rules import Rules, Segment
from hashrec_spark.kernels import topk

__all__ = ["Lists", "Ranker"]

_CACHED_BYTES = 2**29  # bounds the catalogues that are kept for segments
_BLOCKED_AT_ONCE = 2**24  # bounds the exclusions of one further search


class _Pool(NamedTuple):
    """Some eligible items, prepared for retrieval."""

    catalogue: Any
    tiers: list[Any]
    """Catalogues of the more boosted items, which may win though they are not near."""
    by_popularity: Array
    longest: Callable[[], int]
    """Worked out only once a list is short."""


class Ranker:
    """Keeps nothing of a call, so threads may share it. It writes to no array that it is given.

    ``order`` (int32) lists the items that may be given, most popular first, which is how ties are
    broken. ``popularity`` has a count for every item. Unless ``fill``, short lists stay short.
    If ``indexed``, large catalogues use ``index``, which is exact until it is given a slack.
    """

    def __init__(
        self,
        scorer: Scorer[Any],
        order: Array,
        popularity: Array,
        rules: Rules | None = None,
        fill: bool = True,
        indexed: bool = False,
    ) -> None:
        self.scorer, self.rules, self.size = scorer, rules or Rules(), len(popularity)
        self._order = self.rules.meeting("eligible", np.asarray(order, np.int32))
        merit = popularity * (1.0 if self.rules.boost is None else self.rules.boost)
        shares = (merit / (merit[self._order].max(initial=0) + 1)).astype(np.float32)
        self.filler = Popular(shares) if fill else None
        self.index = topk.Index(self._order)
        self._build: topk.Builder = self.index.catalogue if indexed else topk.catalogue
        laid_out = min(self.size, topk.INDEXED_FROM) if indexed else self.size
        each = 20 * self.size + 48 * laid_out + 1
        self._pools = lru_cache(max(1, _CACHED_BYTES // each))(self._prepared)

    def rank(
        self,
        queries: Queries,
        seen: Csr,
        k: int,
        depth: int,
        *,
        excluded: Csr | None = None,
        segment: Segment = (),
        explain: bool = False,
    ) -> Lists:
        """The best ``k`` of about ``depth`` candidates, for queries of one segment.

        No list holds an item of its row of ``excluded`` or ``seen``, or a variant of a seen one.
        """
        whole, promoted = self._pools(segment)
        asked = Retrieval(None, queries, self.rules.excluded(seen, excluded, self.size), depth)
        draft = Draft(len(queries), k, self.rules, self.size, explain)
        if promoted:
            self._grow(draft, promoted, asked, min(self.rules.spec["slots"], k))
        self._grow(draft, whole, asked, k)
        if promoted:
            draft.sort()
        return draft.finished()

    def _prepared(self, segment: Segment) -> tuple[_Pool, _Pool | None]:
        if len(segment) != len(self.rules.numbers):
            raise ValueError("With recommend.match, a query needs the segment of its profile.")
        order = self.rules.matching(self._order, segment, self.size)
        if "slots" not in self.rules.spec:
            return self._pool(order), None
        return self._pool(order), self._pool(self.rules.meeting("promoted", order))

    def _pool(self, order: Array) -> _Pool:
        return _Pool(
            self.scorer.catalogue(order, self._build),
            [self.scorer.catalogue(tier, self._build) for tier in self.rules.tiers(order)],
            self.filler.catalogue(order) if self.filler and self.rules.boost is not None else order,
            cache(partial(self.rules.longest, order, self.size)),
        )

    def _grow(self, draft: Draft, pool: _Pool, asked: Retrieval, length: int) -> None:
        """To ``length`` items: the scorer's best, then its next best that fit, then the popular."""
        if not (length := min(length, len(pool.by_popularity))):
            return
        asked, before = asked._replace(catalogue=pool.catalogue), draft.lengths.copy()
        also = [self._best_of(asked._replace(catalogue=tier), length) for tier in pool.tiers]
        # Promoted items were scored among their own kind, and must be again among all.
        if held := int(before.max(initial=0)):
            also.append(np.where(draft.filled, -1, draft.items)[:, :held])
        found = self._scored(asked, np.hstack(also) if also else None)
        if held:
            draft.score_again(also[-1], found)
        short = draft.add(draft.rows, found, length)
        draft.explain(draft.rows, before, self.scorer, asked)
        if not short:
            return
        length = min(length, pool.longest())
        served = np.flatnonzero((found.items >= 0).any(axis=1))
        for rows, again in self._searches(draft, asked, served, length):
            before = draft.lengths[rows]
            draft.add(rows, self._scored(again), length)
            draft.keep_below(rows, before)
            draft.explain(rows, before, self.scorer, again)
        if self.filler and len(rows := draft.short(draft.rows, length)):
            empty, asked = draft.items < 0, asked._replace(catalogue=pool.by_popularity)
            first = asked._replace(excluded=asked.excluded.take(rows), depth=length)
            draft.add(rows, self.filler.candidates(*first), length)
            for rows_left, again in self._searches(draft, asked, rows, length):
                draft.add(rows_left, self.filler.candidates(*again), length)
            draft.filled |= empty & (draft.items >= 0)

    def _searches(
        self, draft: Draft, asked: Retrieval, rows: Array, length: int
    ) -> Iterator[tuple[Array, Retrieval]]:
        """While caps leave lists short and they still grow, ask for only the items that fit."""
        step = max(1, _BLOCKED_AT_ONCE // self.size)
        while len(self.rules.caps.limits) and len(rows := draft.short(rows, length)):
            before = draft.lengths[rows]
            for own in np.split(rows, range(step, len(rows), step)):
                blocked = self.rules.blocked(draft.items[own], asked.excluded.take(own), self.size)
                yield own, asked._replace(queries=asked.queries.take(own), excluded=blocked)
            rows = rows[draft.lengths[rows] > before]

    def _scored(self, asked: Retrieval, also: Array | None = None) -> Candidates:
        items, scores, origins = self.scorer.candidates(*asked, also)
        return Candidates(items, self.rules.boosted(items, scores, self.scorer.log_odds), origins)

    def _best_of(self, asked: Retrieval, length: int) -> Array:
        draft = Draft(len(asked.queries), length, self.rules, self.size)
        draft.add(draft.rows, self._scored(asked), length)
        return draft.items
