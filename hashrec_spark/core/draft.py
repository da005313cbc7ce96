"""The lists of one call of the ranker, while they grow."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core.candidates import Candidates, Queries, Reasons, Scorer
from hashrec_spark.core.rules import Rules
from hashrec_spark.kernels.selection import extend


class Lists(NamedTuple):
    items: Array
    """int32 (n, k), best first. A list that has run out of eligible items ends in -1."""
    scores: Array
    """float32 (n, k), never rising along a list."""
    origins: Array
    """uint8 (n, k)."""
    reasons: Reasons | None = None


class Retrieval(NamedTuple):
    """The arguments of a scorer's ``candidates`` and ``explain``."""

    catalogue: Any
    queries: Queries
    excluded: Csr
    depth: int


class Draft:
    def __init__(self, count: int, k: int, rules: Rules, size: int, explain: bool = False) -> None:
        """Empty lists for ``count`` queries, among ``size`` items."""
        shape, self.rules, self.size = (count, k), rules, size
        self.items, self.scores = np.full(shape, -1, np.int32), np.zeros(shape, np.float32)
        self.origins, self.filled = np.zeros(shape, np.uint8), np.zeros(shape, np.bool_)
        self.lengths, self.rows = np.zeros(count, np.int64), np.arange(count)
        self.reasons = Reasons.only("popular", self.items) if explain else None

    def add(self, rows: Array, found: Candidates, length: int) -> int:
        """Append the best that fit, up to ``length``. Returns how many lists are still short."""
        lists = self.items, self.scores, self.origins
        offered = found.items, np.ascontiguousarray(found.scores, np.float32), found.origins
        return extend(lists, self.lengths, rows, offered, length, self.rules.caps, self.size)

    def short(self, rows: Array, length: int) -> Array:
        return np.asarray(rows[self.lengths[rows] < length])

    def explain(self, rows: Array, before: Array, scorer: Scorer[Any], asked: Retrieval) -> None:
        """Note the reasons for what was added since the lists had the lengths ``before``."""
        if self.reasons:
            added = np.where(self._since(before), self.items[rows], -1)
            names, signals, because = scorer.explain(*asked, added)
            at, places = np.nonzero(added >= 0)
            self.reasons.signals[rows[at], places] = signals[at, places] + 1
            self.reasons.because[rows[at], places] = because[at, places]
            self.reasons = self.reasons._replace(names=("popular", *names))

    def keep_below(self, rows: Array, before: Array) -> None:
        """A score may be relative to the other candidates, so a later search's cannot overtake."""
        scores, last = self.scores[rows], self.scores[rows, before - 1, None]
        self.scores[rows] = np.where(self._since(before), np.minimum(scores, last), scores)

    def score_again(self, held: Array, found: Candidates) -> None:
        """Give the first items of the lists, ``held``, the scores that they have in ``found``."""
        for place in range(held.shape[1]):
            same = (found.items == held[:, place, None]) & (found.items >= 0)
            scores = np.where(same, found.scores, -np.inf).max(axis=1, initial=-np.inf)
            np.copyto(self.scores[:, place], scores, where=same.any(axis=1))

    def sort(self) -> None:
        """By score, with the fill last."""
        places = np.lexsort((-self.scores, self.filled, self.items < 0))
        arrays: list[Array] = [self.items, self.scores, self.origins, self.filled]
        if self.reasons:
            arrays += [self.reasons.signals, self.reasons.because]
        for array in arrays:
            array[:] = np.take_along_axis(array, places, 1)

    def finished(self) -> Lists:
        """The fill's scores, which are from 0 to 1, move to just below the rest of their list."""
        if np.count_nonzero(self.filled):
            rows = np.flatnonzero(self.filled.any(axis=1))
            filled, scores = self.filled[rows], self.scores[rows]
            first = filled.argmax(axis=1)
            ceiling = np.where(first > 0, self.scores[rows, first - 1], 1)[:, None]
            lowered = np.minimum(scores + (ceiling - 1), ceiling)
            self.scores[rows] = np.where(filled, lowered, scores)
        return Lists(self.items, self.scores, self.origins, self.reasons)

    def _since(self, lengths: Array) -> Array:
        return np.arange(self.items.shape[1]) >= lengths[:, None]
