"""The one way to a list: retrieve, score, apply the rules, fill."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core.candidates import Candidates, Queries, Reasons, Scorer
from hashrec_spark.core.popular import Popular
from hashrec_spark.core.rules import Rules, Segment
from hashrec_spark.kernels.selection import extend

_CACHED_ITEMS = 2**23  # bounds the catalogues that are kept for segments
_BLOCKED_AT_ONCE = 2**24


class Lists(NamedTuple):
    items: Array
    """int32 (n, k), best first. A list that has run out of eligible items ends in -1."""
    scores: Array
    """float32 (n, k), never rising along a list."""
    origins: Array
    """uint8 (n, k)."""
    reasons: Reasons | None = None


class _Pool(NamedTuple):
    """Some eligible items, prepared for retrieval."""

    catalogue: Any
    tiers: list[Any]
    """Catalogues of the more boosted items, which may win though they are not near."""
    by_popularity: Array
    longest: int


class Ranker:
    """Keeps nothing of a call, so threads may share it. It writes to no array that it is given.

    ``order`` (int32) lists the items that may be given, most popular first, which is how ties are
    broken. ``popularity`` has a count for every item. Unless ``fill``, short lists stay short.
    """

    def __init__(
        self,
        scorer: Scorer[Any],
        order: Array,
        popularity: Array,
        rules: Rules | None = None,
        fill: bool = True,
    ) -> None:
        self.scorer, self.rules, self.size = scorer, rules or Rules(), len(popularity)
        self._order = self.rules.meeting("eligible", np.asarray(order, np.int32))
        merit = popularity * (1.0 if self.rules.boost is None else self.rules.boost)
        shares = (merit / (merit[self._order].max(initial=0) + 1)).astype(np.float32)
        self.filler = Popular(shares) if fill else None
        self._pools = lru_cache(max(1, _CACHED_ITEMS // (self.size + 1)))(self._prepared)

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
        barred = self.rules.excluded(seen, excluded, self.size)
        draft = _Draft(self, queries, barred, k, depth, explain)
        if promoted:
            draft.grow(promoted, min(self.rules.spec["slots"], k))
        draft.grow(whole, k, after_promoted=promoted is not None)
        return draft.finished(reorder=promoted is not None)

    def _prepared(self, segment: Segment) -> tuple[_Pool, _Pool | None]:
        if len(segment) != len(self.rules.numbers):
            raise ValueError("With recommend.match, a query needs the segment of its profile.")
        order = self.rules.matching(self._order, segment, self.size)
        if "slots" not in self.rules.spec:
            return self._pool(order), None
        return self._pool(order), self._pool(self.rules.meeting("promoted", order))

    def _pool(self, order: Array) -> _Pool:
        return _Pool(
            self.scorer.catalogue(order),
            [self.scorer.catalogue(tier) for tier in self.rules.tiers(order)],
            self.filler.catalogue(order) if self.filler and self.rules.boost is not None else order,
            self.rules.longest(order, self.size),
        )


class _Draft:
    """The lists of one call, while they grow."""

    def __init__(
        self, ranker: Ranker, queries: Queries, excluded: Csr, k: int, depth: int, explain: bool
    ) -> None:
        self.ranker, self.queries, self.excluded, self.depth = ranker, queries, excluded, depth
        shape = len(queries), k
        self.items, self.scores = np.full(shape, -1, np.int32), np.zeros(shape, np.float32)
        self.origins, self.filled = np.zeros(shape, np.uint8), np.zeros(shape, np.bool_)
        self.lengths, self.rows = np.zeros(len(queries), np.int64), np.arange(len(queries))
        self.reasons = Reasons.only("popular", self.items) if explain else None

    def grow(self, pool: _Pool, length: int, after_promoted: bool = False) -> None:
        """To ``length`` items: the scorer's best, then its next best that fit, then the popular."""
        ranker, length = self.ranker, min(length, pool.longest)
        if not length:
            return
        also = [self._best_of(tier, length) for tier in pool.tiers]
        if after_promoted:
            promoted = np.where(self.filled, -1, self.items)[:, : self.lengths.max(initial=0)]
            also.append(promoted)
        asked = pool.catalogue, self.queries, self.excluded, self.depth
        found = self._scored(*asked, np.hstack(also) if also else None)
        if after_promoted:
            self._score_again(promoted, found)
        if not self._add(self.rows, found, length, asked):
            return
        served = (self.lengths < length) & (found.items >= 0).any(axis=1)
        self._search_on(ranker.scorer, pool.catalogue, np.flatnonzero(served), length)
        if ranker.filler and len(rows := np.flatnonzero(self.lengths < length)):
            empty = self.items < 0
            # Under caps, most of the first few may not fit.
            depth = max(self.depth, length) if len(ranker.rules.caps.limits) else length
            own = pool.by_popularity, self.queries, self.excluded.take(rows), depth
            self._add(rows, ranker.filler.candidates(*own), length)
            self._search_on(ranker.filler, own[0], rows[self.lengths[rows] < length], length)
            self.filled |= empty & (self.items >= 0)

    def finished(self, reorder: bool) -> Lists:
        """Put the promoted items where their scores belong, and the fill below everything else."""
        if reorder:
            places = np.lexsort((-self.scores, self.filled, self.items < 0))
            why = [self.reasons.signals, self.reasons.because] if self.reasons else []
            for array in (self.items, self.scores, self.origins, self.filled, *why):
                array[:] = np.take_along_axis(array, places, 1)
        if self.filled.any():
            rows = np.flatnonzero(self.filled.any(axis=1))
            filled, scores = self.filled[rows], self.scores[rows]
            first = filled.argmax(axis=1)
            ceiling = np.where(first > 0, self.scores[rows, first - 1], 1)
            self.scores[rows] = np.where(filled, scores + (ceiling[:, None] - 1), scores)
        return Lists(self.items, self.scores, self.origins, self.reasons)

    def _search_on(self, scorer: Scorer[Any], catalogue: Any, rows: Array, length: int) -> None:
        """Where caps left lists short, retrieve again among only the items that would still fit."""
        ranker = self.ranker
        step = max(1, _BLOCKED_AT_ONCE // ranker.size)
        while len(rows) and len(ranker.rules.caps.limits):
            before = self.lengths[rows]
            for own in np.split(rows, range(step, len(rows), step)):
                blocked = ranker.rules.blocked(
                    self.items[own], self.excluded.take(own), ranker.size
                )
                asked = catalogue, self.queries.take(own), blocked, self.depth
                if scorer is ranker.filler:
                    self._add(own, scorer.candidates(*asked), length)
                    continue
                found = self._scored(*asked)
                # A scorer may judge a candidate against the others, so no later one may overtake.
                last = self.scores[own, np.maximum(self.lengths[own] - 1, 0), None]
                first = self.lengths[own, None]
                self._add(own, found, length, asked)
                scores = self.scores[own]
                added = np.arange(scores.shape[1]) >= first
                self.scores[own] = np.where(added, np.minimum(scores, last), scores)
            rows = rows[(self.lengths[rows] > before) & (self.lengths[rows] < length)]

    def _scored(self, *asked: Any) -> Candidates:
        scorer, rules = self.ranker.scorer, self.ranker.rules
        items, scores, origins = scorer.candidates(*asked)
        return Candidates(items, rules.boosted(items, scores, scorer.log_odds), origins)

    def _best_of(self, tier: Any, length: int) -> Array:
        own = _Draft(self.ranker, self.queries, self.excluded, length, self.depth, explain=False)
        own._add(self.rows, self._scored(tier, self.queries, self.excluded, self.depth), length)
        return own.items

    def _score_again(self, promoted: Array, found: Candidates) -> None:
        """They were scored among their own kind. Give them their scores among all candidates."""
        for place in range(promoted.shape[1]):
            same = (found.items == promoted[:, place, None]) & (found.items >= 0)
            scores = np.where(same, found.scores, -np.inf).max(axis=1)
            np.copyto(self.scores[:, place], scores, where=same.any(axis=1))

    def _add(self, rows: Array, found: Candidates, length: int, asked: tuple[Any, ...] = ()) -> int:
        """Returns how many are still short. ``asked`` is what the scorer made ``found`` from."""
        ranker, lists = self.ranker, (self.items, self.scores, self.origins)
        before = self.lengths[rows] if self.reasons and asked else None
        offered = found.items, np.ascontiguousarray(found.scores, np.float32), found.origins
        short = extend(lists, self.lengths, rows, offered, length, ranker.rules.caps, ranker.size)
        if self.reasons and before is not None:
            added = np.where(np.arange(lists[0].shape[1]) < before[:, None], -1, self.items[rows])
            catalogue, queries, excluded, depth = asked
            names, signals, because = ranker.scorer.explain(
                catalogue, queries, excluded, depth, added
            )
            at, places = np.nonzero(added >= 0)
            self.reasons.signals[rows[at], places] = signals[at, places] + 1
            self.reasons.because[rows[at], places] = because[at, places]
            self.reasons = self.reasons._replace(names=("popular", *names))
        return short
