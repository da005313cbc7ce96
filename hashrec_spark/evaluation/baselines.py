"""Baselines that run in the blocks, and the reading of those that ran as DataFrames."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.engine.packing import Block
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.evaluation.protocols import TEST, Lister, Predictor, joined
from hashrec_spark.families.data import INTERACTIONS, Data
from hashrec_spark.families.lhtd.rows import columns
from hashrec_spark.kernels.ranking import first_allowed
from hashrec_spark.lists import driver, filters
from hashrec_spark.lists.lists import Ranked
from hashrec_spark.lists.settings import RecommendSettings

GIVEN = "given"
_SHRINKAGE = 3  # ratings at the global mean that every item starts with


@dataclass(frozen=True)
class ByQuery:
    """A lister, from a function of (sources, q) queries and what each must not be given."""

    choose: Callable[[Array, Csr], Array]
    ask: Callable[[Block], driver.Asked]
    k: int

    def __call__(self, block: Block) -> Iterator[Ranked]:
        queries, seen, _ = self.ask(block)
        step = max(1, driver.NUMBERS_AT_ONCE // self.k)
        for first in range(0, queries.shape[1], step):
            rows = np.arange(first, min(first + step, queries.shape[1]))
            ranked = Ranked.blank(list(queries[:, rows]), self.k)
            ranked.targets[:] = self.choose(queries[:, rows], seen.take(rows))
            yield ranked


def ordered_by(data: Data, merit: Array, settings: RecommendSettings) -> Lister:
    """The same order for everyone: by falling ``merit`` of the targets."""
    order = Sharded.of(
        data.engine, [filters.listed_order(data.spaces[data.layout.keys[-1]], merit)]
    )
    return ByQuery(partial(_in_order, order, settings.k), driver.asker(data, settings), settings.k)


def scored_by(data: Data, merit: Array) -> Predictor:
    return partial(_merit_of_test, Sharded.of(data.engine, [merit]))


def item_means(data: Data) -> Array:
    """Each target's mean training value, shrunk towards the mean of them all."""
    sums, counts = np.zeros((2, len(data.spaces[data.layout.keys[-1]])))
    for targets, own_sums, own_counts in data.blocks.map(_value_sums):
        sums[targets] += own_sums
        counts[targets] += own_counts
    return np.asarray((sums + _SHRINKAGE * sums.sum() / counts.sum()) / (counts + _SHRINKAGE))


def given_lists(k: int, fallback: Lister | None, block: Block) -> Iterator[Ranked]:
    """The part ``GIVEN`` as lists. Its values are ranks from 1. ``fallback`` serves the rest."""
    served = None
    if len(ranks := block.part(GIVEN).values.astype(np.int64)):
        *sources, targets = columns(block, GIVEN)
        keys = np.stack(sources)
        starts = np.diff(keys, prepend=-1).any(axis=0)
        ranked = Ranked.blank(list(keys[:, starts]), k)
        ranked.targets[np.cumsum(starts) - 1, ranks - 1] = targets
        served = joined(ranked.queries)
        yield ranked
    for usual in fallback(block) if fallback else ():
        lacking = slice(None) if served is None else ~np.isin(joined(usual.queries), served)
        ranked = Ranked.blank([key[lacking] for key in usual.queries], k)
        yield ranked._replace(targets=usual.targets[lacking])


def count_given(block: Block) -> int:
    """How many of a block's tested users have a list in ``GIVEN``."""
    return int(np.count_nonzero(block.part(GIVEN).lengths * block.part(TEST).lengths))


def given_scores(block: Block) -> Array:
    """The part ``GIVEN`` holds a score for every test row."""
    return block.part(GIVEN).values


def _in_order(order: Sharded, k: int, _: Array, excluded: Csr) -> Array:
    return first_allowed(order.whole(), excluded, k)


def _merit_of_test(merit: Sharded, block: Block) -> Array:
    return np.asarray(merit.take(columns(block, TEST)[-1]))


def _value_sums(block: Block) -> tuple[Array, Array, Array]:
    targets, places = np.unique(columns(block)[-1], return_inverse=True)
    return targets, np.bincount(places, block.part(INTERACTIONS).values), np.bincount(places)
