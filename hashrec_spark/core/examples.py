"""What the blend learns from and is judged on: users whose latest rows were held out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core import content, learning, reasons
from hashrec_spark.core.holdout import uniform
from hashrec_spark.core.item_side import ItemSide
from hashrec_spark.core.learning import Examples
from hashrec_spark.core.signals import Catalogue, Pooled, Signals, Users
from hashrec_spark.kernels import timeline
from hashrec_spark.kernels.columns import POPULARITY
from hashrec_spark.kernels.features import TASTES, Network, logits
from hashrec_spark.kernels.ranking import first_allowed

DISGUISED = 0.15
"""The share of the items that pose as new."""
_JUDGED, _SHORTENED, _WITH_NEW = 0.15, 0.15, 0.3  # shares of the users
_DEPTH, _K = 200, 10
_JUDGING, _SAMPLING, _SHORTENING, _LENGTH, _KIND, _POSING, _AMONG_NEW = range(1, 8)  # seeds


class Sample(NamedTuple):
    users: Users
    hashes: Array
    seen: Csr
    chosen: Csr
    """What they went on to like, with its gain."""

    def take(self, rows: Array) -> Sample:
        parts = (self.seen.take(rows), self.chosen.take(rows))
        return Sample(self.users.take(rows), self.hashes[rows], *parts)

    def where(self, kept: Array) -> Sample:
        return self.take(np.flatnonzero(kept))

    @property
    def repeats(self) -> Array:
        """For each entry of ``chosen``, whether the user had it already."""
        return _places(self.seen, _keys(self.chosen)) >= 0


class _Offer(NamedTuple):
    """The items that examples are drawn from, and the signals on them."""

    signals: Signals
    catalogue: Catalogue

    @classmethod
    def of(cls, signals: Signals, eligible: Array) -> _Offer:
        order = signals.by_popularity
        return cls(signals, signals.catalogue(order[eligible[order]]))

    def pooled(self, sample: Sample) -> Iterator[tuple[Pooled, Array]]:
        """The users' candidates, with their gains."""
        for pooled in self.signals.pooled(self.catalogue, sample.users, sample.seen, _DEPTH):
            rows = np.arange(len(sample.hashes))[pooled.rows]
            yield pooled, _gains(sample.chosen.take(rows), pooled.items)


@dataclass(frozen=True)
class Trial:
    """``side`` knows nothing of the held-out rows."""

    side: ItemSide
    seed: int

    def examples(self, sample: Sample, repeats: bool) -> list[Examples]:
        """With ``repeats``, what a user has seen stays among their candidates.

        Some users come again with only a part of their history, as visitors do. Where items have
        attributes, some come again while a share of the items pose as new.
        """
        sample = sample.where(~self._drawn(sample, _JUDGING, _JUDGED))
        if repeats:
            sample = sample._replace(seen=Csr.empty(len(sample.hashes)))
        shortened = self._shortened(sample.where(self._drawn(sample, _SHORTENING, _SHORTENED)))
        tasks = [(self._as_trained, sample), (self._as_trained, shortened)]
        if len(self.side.signals.tables.attributes.columns):
            everything, posing = self._disguised
            chose_new = sample.chosen.where(posing.catalogue.eligible[sample.chosen.columns])
            tasks += [
                (everything, sample.where(self._drawn(sample, _AMONG_NEW, _WITH_NEW))),
                (posing, sample.where((chose_new.lengths > 0) & self._drawn(sample, _POSING, 0.7))),
            ]
        found = []
        for offer, users in tasks:
            for pooled, gains in offer.pooled(users):
                pairs = users.hashes[pooled.rows, None] ^ offer.signals.hashes[pooled.items]
                draws = uniform(pairs, self.seed + _SAMPLING)
                found.append(learning.thinned(pooled.features, pooled.items, gains, draws))
        return found

    def judge(self, network: Network, sample: Sample) -> list[tuple[Array, Array]]:
        """Each user's NDCG by the blend, popularity and the factors; and what each signal adds."""
        sample, signals = sample.where(self._drawn(sample, _JUDGING, _JUDGED)), self.side.signals
        sample = sample._replace(chosen=sample.chosen.where(~sample.repeats))
        sample, found = sample.where(sample.chosen.lengths > 0), []
        popular = _gains(sample.chosen, first_allowed(signals.by_popularity, sample.seen, _K))
        discounts = 1 / np.log2(np.arange(_K) + 2)
        ideal = np.cumsum(discounts)[np.minimum(sample.chosen.lengths, _K) - 1]
        for pooled, gains in self._as_listed.pooled(sample):
            factors = np.where(pooled.items < 0, -np.inf, pooled.features[:, :, TASTES])
            best = [
                np.argsort(-scores, axis=1, kind="stable")[:, :_K]
                for scores in (logits(pooled.features, pooled.items, network), factors)
            ]
            blend, alone = (np.take_along_axis(gains, places, 1) for places in best)
            hits = np.stack((blend, popular[pooled.rows], alone)) > 0
            added = np.maximum(reasons.added(pooled, best[0], network), 0).sum(axis=(1, 2))
            found.append((hits @ discounts / ideal[pooled.rows], added))
        return found

    def _drawn(self, sample: Sample, purpose: int, share: float) -> Array:
        return uniform(sample.hashes, self.seed + purpose) < share

    def _shortened(self, sample: Sample) -> Sample:
        """Their last 1 to 30 events, and for most only those of one kind, with nothing else."""
        history, count = sample.users.history, len(sample.hashes)
        rows, kinds = history.entries.rows, self.side.reading.kinds_of(history)
        places = uniform(sample.hashes, self.seed + _KIND) * history.entries.lengths
        kind = kinds[history.indptr[:-1] + places.astype(np.int64)]
        kind[self._drawn(sample, _POSING, 0.3)] = timeline.LIKE
        history = history.where((kinds == kind[rows]) | ~self._drawn(sample, _POSING, 0.8)[rows])
        lengths = (30 ** uniform(sample.hashes, self.seed + _LENGTH)).astype(np.int64)
        arrays = history.indptr, history.items, history.times, self.side.signals.hashes
        history = history.where(timeline.latest_of_each(*arrays, lengths))
        factors, nothing = self.side.factors(history)[0], Csr.empty(count)
        users = Users(history, factors, nothing, nothing, sample.users.choices)
        return sample._replace(users=users).where(np.asarray(factors.any(axis=1)))

    @cached_property
    def _as_listed(self) -> _Offer:
        return _Offer.of(self.side.signals, self.side.signals.listed)

    @cached_property
    def _as_trained(self) -> _Offer:
        """Without dates, no item that training lacks can be among the held-out rows either."""
        signals = self.side.signals
        if signals.span > 0 or not signals.new.any():
            return self._as_listed
        return _Offer.of(signals, signals.listed & ~signals.new)

    @cached_property
    def _disguised(self) -> tuple[_Offer, _Offer]:
        """While some items pose as new: all items, and those alone."""
        signals, tables = self.side.signals, self.side.signals.tables
        posing = uniform(signals.hashes, self.seed + _POSING) < DISGUISED
        posing &= (tables.attributes.lengths > 0) & (tables.features[:, POPULARITY] > 0)
        tables = content.as_if_new(tables, posing)
        factors, codes = content.with_new_items(
            tables, signals.embedding, signals.factors, signals.codes
        )
        signals = replace(signals, tables=tables, codes=codes, factors=factors)
        return _Offer.of(signals, self._as_trained.catalogue.eligible), _Offer.of(signals, posing)


def _keys(entries: Csr) -> Array:
    return np.asarray(entries.rows.astype(np.int64) << 32 | entries.columns)


def _places(entries: Csr, wanted: Array) -> Array:
    """Where sorted entries have these keys, or -1."""
    keys = np.append(_keys(entries), 2**62)
    places = np.searchsorted(keys, wanted)
    return np.where(keys[places] == wanted, places, -1)


def _gains(chosen: Csr, items: Array) -> Array:
    """The value that each row of ``chosen`` has for each of its items, or 0."""
    wanted = np.arange(len(items))[:, None] << 32 | items
    return np.asarray(np.append(chosen.values, 0)[_places(chosen, wanted)])
