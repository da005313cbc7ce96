"""What a task does to judge one block's lists, or its scores of given rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.engine.packing import Block
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.evaluation.metrics import (
    Totals,
    bucketed,
    catalogue_metrics,
    gains,
    own_items_sums,
)
from hashrec_spark.families.data import liked
from hashrec_spark.families.lhtd.rows import columns
from hashrec_spark.lists.filters import QUERIES
from hashrec_spark.lists.lists import Ranked

TEST = QUERIES
"""The held-out rows. Under this name they also tell a scorer whom to make lists for."""
Lister = Callable[[Block], Iterable[Ranked]]
Predictor = Callable[[Block], Array]
"""Gives a score for each entry of a block's test part."""
_SAMPLES = 6


class Sample(NamedTuple):
    """One list, by index."""

    query: Array
    targets: Array
    hits: Array
    relevant: int


@dataclass(frozen=True)
class Scores:
    """A query is warm if each of its entities has a like among the training rows."""

    warm: Totals
    cold: Totals
    samples: tuple[Sample, ...] = ()

    def __add__(self, other: Scores) -> Scores:
        samples = (*self.samples, *other.samples)[:_SAMPLES]
        return Scores(self.warm + other.warm, self.cold + other.cold, samples)

    @property
    def everyone(self) -> Totals:
        return self.warm + self.cold


@dataclass(frozen=True)
class Judge:
    likes: list[Sharded]
    """For each source column, the training likes of each entity."""
    positive_above: float
    counts: bool
    k: int

    def catalogue(self, lister: Lister, block: Block) -> Scores:
        """Over the queries that have a liked test row."""
        test = Block(block.span, {TEST: liked(block.part(TEST), self.positive_above)})
        none = np.empty((0, self.k), np.int32)
        nothing = _totals(none[:, 0], none, none > 0, none[:, 0])
        if not len(test.part(TEST).values):
            return Scores(nothing, nothing)
        *sources, targets = columns(test, TEST)
        queries, firsts, numbers, relevant = np.unique(
            joined(sources), return_index=True, return_inverse=True, return_counts=True
        )
        asking = [key[firsts] for key in sources]
        truth, warm = numbers << 32 | targets, self._warm(asking)
        sizes = [
            nothing
            + Totals(int(own.sum()), int(relevant @ own), buckets=bucketed(asking[0][own], 1, 0))
            for own in (warm, ~warm)
        ]
        scores = Scores(sizes[0], sizes[1])
        for ranked in lister(block):
            number, tested = _find(queries, joined(ranked.queries))
            hits = _find(truth, number[:, None] << 32 | ranked.targets)[1]
            groups = [np.flatnonzero(tested & group[number]) for group in (warm, ~warm)]
            each = ranked.queries[0], ranked.targets, hits, relevant[number]
            totals = [_totals(*(column[rows] for column in each)) for rows in groups]
            asked = np.stack(ranked.queries, axis=1)
            samples = tuple(
                Sample(asked[row], ranked.targets[row], hits[row], int(relevant[number[row]]))
                for row in groups[0][:_SAMPLES]
            )
            scores += Scores(totals[0], totals[1], samples)
        return scores

    def own_items(self, predictor: Predictor, on_scale: bool, block: Block) -> Scores:
        """Over the users with a test value above 0. Scores ``on_scale`` predict the values."""
        test = block.part(TEST)
        scores = predictor(block) if len(test.values) else np.empty(0)
        gained = test._replace(values=gains(test.values, self.counts))
        tested = np.bincount(test.rows, gained.values, block.span.size) > 0
        warm = self._warm([np.arange(block.span.start, block.span.stop)])
        totals = []
        for group in (tested & warm, tested & ~warm):
            own = group[test.rows]
            sums = {"ndcg": own_items_sums(gained.take(np.flatnonzero(group)), scores[own], self.k)}
            if on_scale:
                errors = np.subtract(scores[own], test.values[own], dtype=np.float64)
                sums["rmse"] = np.array([errors @ errors])
            totals.append(Totals(int(group.sum()), int(own.sum()), sums))
        return Scores(totals[0], totals[1])

    def _warm(self, sources: list[Array]) -> Array:
        known = [likes.take(key) > 0 for likes, key in zip(self.likes, sources, strict=True)]
        return np.asarray(np.all(known, axis=0))


def _totals(users: Array, lists: Array, hits: Array, relevant: Array) -> Totals:
    each = catalogue_metrics(hits, relevant)
    return Totals(
        sums={name: values.sum(axis=0, dtype=np.float64) for name, values in each.items()},
        listed=np.unique(lists[lists >= 0]),
        buckets=bucketed(users, 0, each["ndcg"][:, -1]),
    )


def joined(keys: list[Array]) -> Array:
    """One value for each row of index columns, which sorts as the rows do."""
    if len(keys) == 1:
        return keys[0]
    return np.stack(keys, axis=1).astype(">u4").view(f"V{4 * len(keys)}")[:, 0]


def _find(ascending: Array, values: Array) -> tuple[Array, Array]:
    places = np.searchsorted(ascending[:-1], values)
    return places, ascending[places] == values
