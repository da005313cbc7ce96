"""Baselines that run in the blocks, and the reading of those that ran as DataFrames."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.engine.packing import Block
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.evaluation.protocols import TEST, Lister, Predictor
from hashrec_spark.families.data import INTERACTIONS, Data
from hashrec_spark.families.lhtd.rows import columns
from hashrec_spark.lists import filters
from hashrec_spark.lists.fallbacks import most_popular
from hashrec_spark.lists.lists import Ranked
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.lists.tensor import queries_of

GIVEN = "given"
_SHRINKAGE = 3  # ratings at the global mean that every item starts with
_LISTED_AT_ONCE = 2**21


@dataclass(frozen=True)
class ByQuery:
    """A lister, from a function of (sources, q) queries and what each must not be given."""

    choose: Callable[[Array, Csr], Array]
    sources: int
    settings: RecommendSettings

    def __call__(self, block: Block) -> Iterator[Ranked]:
        if not len(block.part(TEST).values):
            return
        if self.sources == 1:
            rows = np.flatnonzero(block.part(TEST).lengths)
            queries = rows[None] + block.span.start
            excluded = filters.excluded(block, self.settings).take(rows)
        else:
            barred = [INTERACTIONS] if self.settings.exclude_seen else []
            queries, excluded = queries_of(block, TEST, barred, self.sources)
        count, k = queries.shape[1], self.settings.k
        for rows in np.array_split(np.arange(count), -(-count * k // _LISTED_AT_ONCE)):
            ranked = Ranked.blank(list(queries[:, rows]), k)
            ranked.targets[:] = self.choose(queries[:, rows], excluded.take(rows))
            yield ranked


def ordered_by(data: Data, merit: Array, settings: RecommendSettings) -> Lister:
    """The same order for everyone: by falling ``merit`` of the targets."""
    order = Sharded.of(
        data.engine, [filters.listed_order(data.spaces[data.layout.keys[-1]], merit)]
    )
    return ByQuery(partial(_in_order, order, settings.k), len(data.layout.keys) - 1, settings)


def scored_by(data: Data, merit: Array) -> Predictor:
    return partial(_merit_of_test, Sharded.of(data.engine, [merit]))


def item_means(data: Data) -> Array:
    """Each target's mean training value, shrunk towards the mean of them all."""
    sums, counts = np.zeros((2, len(data.spaces[data.layout.keys[-1]])))
    for targets, own_sums, own_counts in data.blocks.map(_value_sums):
        sums[targets] += own_sums
        counts[targets] += own_counts
    return np.asarray((sums + _SHRINKAGE * sums.sum() / counts.sum()) / (counts + _SHRINKAGE))


def given_lists(k: int, block: Block) -> Iterator[Ranked]:
    """The part ``GIVEN`` as lists. Its values are ranks from 1."""
    if len(ranks := block.part(GIVEN).values.astype(np.int64)):
        *sources, targets = columns(block, GIVEN)
        keys = np.stack(sources)
        starts = np.diff(keys, prepend=-1).any(axis=0)
        ranked = Ranked.blank(list(keys[:, starts]), k)
        ranked.targets[np.cumsum(starts) - 1, ranks - 1] = targets
        yield ranked


def given_scores(block: Block) -> Array:
    """The part ``GIVEN`` holds a score for every test row."""
    return block.part(GIVEN).values


def _in_order(order: Sharded, k: int, _: Array, excluded: Csr) -> Array:
    return most_popular(order.whole(), excluded, k)


def _merit_of_test(merit: Sharded, block: Block) -> Array:
    return np.asarray(merit.take(columns(block, TEST)[-1]))


def _value_sums(block: Block) -> tuple[Array, Array, Array]:
    targets, places = np.unique(columns(block)[-1], return_inverse=True)
    return targets, np.bincount(places, block.part(INTERACTIONS).values), np.bincount(places)
