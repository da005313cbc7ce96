"""The default scorer: candidates from several signals, weighed by a network that a run learns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core import reasons
from hashrec_spark.core.candidates import Candidates, Origin, Reasons
from hashrec_spark.core.signals import Catalogue, Pooled, Signals, Users
from hashrec_spark.kernels import topk
from hashrec_spark.kernels.features import Network, logits
from hashrec_spark.kernels.signals import SEGMENT, TRUST
from hashrec_spark.kernels.timeline import DISLIKE


@dataclass(frozen=True)
class Blend:
    """A score is the odds that the user chooses the item next.

    A user with no like and no evidence gets the popular items, lifted by their trustees and their
    segments. With neither, they get no candidates.
    """

    signals: Signals
    network: Network
    vote: float = 0
    """What a trustee's vote adds to an item's popularity, where the most popular item has 1."""
    log_odds: float = 0

    def catalogue(self, order: Array, build: topk.Builder = topk.catalogue) -> Catalogue:
        return self.signals.catalogue(order, build)

    def candidates(
        self,
        catalogue: Catalogue,
        queries: Users,
        excluded: Csr,
        depth: int,
        also: Array | None = None,
    ) -> Candidates:
        found, cold = [], self._is_cold(queries)
        origins = np.full(len(queries), Origin.model.value, np.uint8)
        for pooled in self.signals.pooled(catalogue, queries, excluded, depth, also):
            items = pooled.items
            scores = logits(pooled.features, items, self.network)
            scores = np.exp(np.maximum(np.minimum(scores, 60), -60))
            if len(rows := cold[pooled.rows].nonzero()[0]):
                votes = self._votes(pooled, rows)
                scores[rows] = votes.sum(axis=0)
                trusting, known = (pooled.bests[rows, lane] > 0 for lane in (TRUST, SEGMENT))
                origins[pooled.rows][rows] = np.where(trusting, Origin.trust, Origin.popular)
                items[rows[~(trusting | known)]] = -1
            found.append((items, scores))
        if not found:
            return Candidates(*(np.empty((0, 1), kind) for kind in ("i4", "f4", "u1")))
        items, scores = (np.concatenate(own) for own in zip(*found, strict=True))
        each = origins[:, None].repeat(items.shape[1], 1)
        each[self.signals.new[items]] = Origin.new.value
        return Candidates(items, scores, each)

    def explain(
        self, catalogue: Catalogue, queries: Users, excluded: Csr, depth: int, lists: Array
    ) -> Reasons:
        names, cold = tuple(reasons.SIGNALS), self._is_cold(queries)
        of_cold = np.array([names.index(name) for name in ("popular", "trust", "profile")])
        chosen = np.zeros(lists.shape, np.uint8)
        for pooled in self.signals.pooled(catalogue, queries, excluded, depth, lists):
            places = (pooled.items[:, None] == lists[pooled.rows, :, None]).argmax(axis=2)
            chosen[pooled.rows] = reasons.added(pooled, places, self.network).argmax(axis=0)
            if len(rows := cold[pooled.rows].nonzero()[0]):
                most = self._votes(pooled, rows).argmax(axis=0)
                chosen[pooled.rows][rows] = of_cold[np.take_along_axis(most, places[rows], 1)]
        return Reasons(names, chosen, reasons.because(self.signals, queries, lists, chosen))

    def _is_cold(self, users: Users) -> Array:
        telling = self.signals.reading.kinds_of(users.history) != DISLIKE
        return np.asarray(users.history.entries.where(telling).lengths == 0)

    def _votes(self, pooled: Pooled, rows: Array) -> Array:
        """(3, rows, c): what popularity, trustees and segments each give."""
        items, lanes = pooled.items[rows], [TRUST, SEGMENT]
        shares = np.where(items[:, :, None] < 0, 0, pooled.features[rows][:, :, lanes])
        sums = shares * pooled.bests[rows][:, None, lanes] * np.array([self.vote, 1], np.float32)
        return np.stack((self.signals.shares[items] + 1e-6, sums[..., 0], sums[..., 1]))
