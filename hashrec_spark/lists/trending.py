"""``trending``: one list for everyone, and one for each value of an item or profile column."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core.candidates import Candidates, Origin
from hashrec_spark.core.ranker import Ranker
from hashrec_spark.engine.base import BlockRows, Shared
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.engine.spaces import Space
from hashrec_spark.families.data import Data
from hashrec_spark.kernels.grouping import Merge, group
from hashrec_spark.layout import ITEM, USER
from hashrec_spark.lists import driver, filters, tables
from hashrec_spark.lists.lists import Lister, Ranked
from hashrec_spark.lists.rules import SharedRules
from hashrec_spark.lists.scored import Offers, Scored, eligible
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.lists.trends import Trends, labels, trends

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_SEGMENT, _VALUE = "segment", "value"


def lister(
    data: Data,
    positive_above: float,
    settings: RecommendSettings,
    rules: SharedRules | None,
    items: DataFrame | None,
    profiles: DataFrame | None,
) -> Lister:
    """A query is a column's name and one of its values. Both are null in the overall list."""
    space, of_users, shelves = data.spaces[ITEM], [], [Csr.empty(0)]
    names: list[str | None] = [None]
    values: list[str | None] = [None]
    for key, columns in tables.trending_columns(settings, items, profiles).items():
        for name, source in columns.items():
            found = texts, members = labels(data, data.spaces[key], source)
            names += [name] * len(texts)
            values += texts
            if key == USER:
                of_users.append(found)
            else:
                keys = [members.columns, members.rows]
                shelves.append(group(len(texts), keys, members.values, None, Merge.SUM))
    ranking = _Ranking(space, data.engine.share(Csr.stack(shelves)), len(names), settings, rules)
    spaces = {
        key: replace(space, ids=Sharded.of(data.engine, [pa.array(own, pa.large_string())]))
        for key, own in ((_SEGMENT, names), (_VALUE, values))
    }
    blocks = trends(data, positive_above, of_users)
    return _Segmented(blocks, ranking, (*spaces, ITEM), settings.explain, spaces)


@dataclass(frozen=True)
class _Segmented(Lister):
    labels: dict[str, Space] | None = None
    """Stand-ins for spaces, whose ids are the names and the values of the segments."""

    def rows(self, data: Data) -> BlockRows:
        indexed = replace(data.indexed, spaces=data.spaces | (self.labels or {}))
        return super().rows(replace(data, indexed=indexed))


@dataclass(frozen=True)
class _Ranking:
    items: Space
    shelves: Shared[Csr]
    """The items of each value of the item columns. These segments come last."""
    segments: int
    settings: RecommendSettings
    rules: SharedRules | None

    @cached_property
    def ranker(self) -> Ranker:
        level = np.zeros(len(self.items), np.int32)
        scorer = Scored(len(self.items), "trending", Origin.popular)
        rules = self.rules.items.load() if self.rules else None
        return Ranker(scorer, filters.listed_order(self.items, level), level, rules, fill=False)

    def __call__(self, block: Trends) -> Iterator[Ranked]:
        yield from self._ranked(*block)
        if 0 in block.segments[:1]:
            overall, shelves = block.merits.take(np.array([0])), self.shelves.load()
            merit = np.zeros(len(self.items), np.float32)
            merit[overall.columns] = overall.values
            shelves = shelves._replace(values=merit[shelves.columns])
            numbers = np.arange(self.segments - len(shelves.lengths), self.segments)
            yield from self._ranked(numbers, shelves.where(shelves.values > 0))

    def _ranked(self, segments: Array, merits: Csr) -> Iterator[Ranked]:
        s, offers = self.settings, Offers.of(merits)
        step = max(1, driver.NUMBERS_AT_ONCE // s.shortlist)
        for first in range(0, len(segments), step):
            rows = np.arange(first, min(first + step, len(segments)))
            none = Csr.empty(len(rows))
            lists = self.ranker.rank(offers.take(rows), none, s.k, s.shortlist, explain=s.explain)
            yield Ranked([segments[rows]] * 2, *lists)


class SegmentLists(NamedTuple):
    rows: Sharded
    """int32, for each user: the row of their segment in ``lists``, or -1."""
    lists: Shared[tuple[Array, Array]]
    """int32 (segments, n) items, best first and padded with -1, and their float32 merits."""


def for_newcomers(
    data: Data,
    positive_above: float,
    settings: RecommendSettings,
    rules: SharedRules | None,
    items: DataFrame | None,
    profiles: DataFrame | None,
) -> SegmentLists | None:
    """What trends in each user's segment, by the first profile column of ``trending_by``."""
    if not (sources := list(tables.trending_columns(settings, items, profiles)[USER].values())):
        return None
    found = texts, members = labels(data, data.spaces[USER], sources[0])
    ranking = partial(_best, data.spaces[ITEM], rules, settings.shortlist)
    shape = len(texts) + 1, settings.shortlist
    best, merits = np.full(shape, -1, np.int32), np.zeros(shape, np.float32)
    blocks = trends(data, positive_above, [found])
    for segments, own in blocks.consume(ranking, best.nbytes * 2):
        at = segments, slice(own.items.shape[1])
        best[at], merits[at] = own.items, own.scores
    members = members.where(best[members.columns + 1, 0] >= 0)
    rows, served = np.full(len(members.lengths), -1, np.int32), members.lengths > 0
    rows[served] = members.columns[members.indptr[:-1][served]] + 1
    return SegmentLists(Sharded.of(data.engine, [rows]), data.engine.share((best, merits)))


def _best(
    items: Space, rules: SharedRules | None, depth: int, block: Trends
) -> tuple[Array, Candidates]:
    scorer, none = Scored(len(items), "trending", Origin.popular), Csr.empty(len(block.segments))
    catalogue = scorer.catalogue(eligible(items, rules))
    return block.segments, scorer.candidates(catalogue, Offers.of(block.merits), none, depth)
