"""The batch driver: for each block, find who is asked and what they may not get, and rank."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core.ranker import Ranker
from hashrec_spark.core.rules import Segment, as_rows
from hashrec_spark.engine.packing import Block, spans
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.engine.spaces import Space
from hashrec_spark.families.data import INTERACTIONS, Data, seen_part
from hashrec_spark.families.lhtd.rows import columns
from hashrec_spark.families.plug import Plug
from hashrec_spark.kernels.grouping import Merge, group, split
from hashrec_spark.lists import filters
from hashrec_spark.lists.filters import EXCLUDE, QUERIES
from hashrec_spark.lists.lists import Lister, Ranked
from hashrec_spark.lists.rules import SharedRules
from hashrec_spark.lists.settings import RecommendSettings

NUMBERS_AT_ONCE = 2**21


class Asked(NamedTuple):
    """The queries of one block."""

    keys: Array
    """int32 (sources, n)."""
    seen: Csr
    excluded: Csr | None = None

    def take(self, rows: Array) -> Asked:
        excluded = self.excluded.take(rows) if self.excluded else None
        return Asked(self.keys[:, rows], self.seen.take(rows), excluded)


def for_users(
    data: Data,
    plug: Plug,
    popularity: Sharded,
    settings: RecommendSettings,
    rules: SharedRules | None = None,
) -> Lister:
    """Targets for the rows of ``data.blocks``: users, or a tensor's combinations of sources."""
    names = data.layout.keys
    ranking = Ranking(
        plug, asker(data, settings), data.spaces[names[-1]], popularity, settings, rules
    )
    return Lister(data.blocks, ranking, names, settings.explain)


def neighbours(
    data: Data,
    space: Space,
    plug: Plug,
    popularity: Sharded,
    settings: RecommendSettings,
    rules: SharedRules | None = None,
    fill: bool = True,
) -> Lister:
    """For each entity of a space, others of it. The plug's blocks are spans without parts."""
    blocks = data.engine.spread([Block(span, {}) for span in spans([space])])
    ranking = Ranking(plug, partial(_themselves, space), space, popularity, settings, rules, fill)
    return Lister(blocks, ranking, (space.name, space.name), settings.explain)


@dataclass(frozen=True)
class Ranking:
    """Makes a block's lists. A task prepares its ranker once, for all its blocks."""

    plug: Plug
    ask: Callable[[Block], Asked]
    listed: Space
    popularity: Sharded
    settings: RecommendSettings
    rules: SharedRules | None = None
    fill: bool = True

    @cached_property
    def ranker(self) -> Ranker:
        popularity = self.popularity.whole()
        order = filters.listed_order(self.listed, popularity)
        rules = self.rules.items.load() if self.rules else None
        return Ranker(self.plug.scorer(), order, popularity, rules, self.fill)

    def __call__(self, block: Block) -> Iterator[Ranked]:
        asked, s = self.ask(block), self.settings
        step = max(1, NUMBERS_AT_ONCE // (s.shortlist + self.plug.numbers_a_query))
        for segment, members in by_segment(self.rules, asked.keys[0]):
            for first in range(0, len(members), step):
                keys, seen, excluded = asked.take(members[first : first + step])
                lists = self.ranker.rank(
                    self.plug.queries(block, keys),
                    seen,
                    s.k,
                    s.shortlist,
                    excluded=excluded,
                    segment=segment,
                    explain=s.explain,
                )
                yield Ranked(list(keys), *lists)


def by_segment(rules: SharedRules | None, users: Array) -> Iterator[tuple[Segment, Array]]:
    """Each segment of ``match`` that occurs, with its ascending places in ``users``."""
    if not (rules and rules.segments):
        yield (), np.arange(len(users))
        return
    distinct = rules.segments.distinct.load()
    order, starts = split(rules.segments.numbers.take(users), len(distinct))
    for number in np.flatnonzero(np.diff(starts)):
        yield distinct[number], order[starts[number] : starts[number + 1]]


def asker(data: Data, settings: RecommendSettings) -> Callable[[Block], Asked]:
    """For a block of ``data.blocks``, who gets a list."""
    *sources, _ = data.layout.keys
    if len(sources) == 1:
        return partial(entities, data.spaces[sources[0]], settings.exclude_seen)
    return partial(_combinations, data.spaces[sources[0]], len(sources), settings.exclude_seen)


def entities(space: Space, exclude_seen: bool, block: Block) -> Asked:
    """Those of the block's rows that get a list."""
    rows = np.flatnonzero(filters.asked(space, block.span))
    seen = block.part(seen_part(block)).take(rows) if exclude_seen else Csr.empty(len(rows))
    excluded = block.part(EXCLUDE).take(rows) if space.has(EXCLUDE) else None
    return Asked((rows + block.span.start).astype(np.int32)[None], seen, excluded)


def _combinations(first: Space, sources: int, exclude_seen: bool, block: Block) -> Asked:
    """The distinct combinations of sources in a tensor's queries, or else in its rows."""
    part = QUERIES if first.has(QUERIES) else INTERACTIONS
    if not len(block.part(part).values):
        return Asked(np.empty((sources, 0), np.int32), Csr.empty(0))
    barred = [EXCLUDE] * first.has(EXCLUDE) + [seen_part(block)] * exclude_seen
    parts = {name: columns(block, name) for name in barred if len(block.part(name).values)}
    every = [columns(block, part), *parts.values()]
    keys = np.concatenate([own[:sources] for own in every], axis=1)
    numbers = keys[0].astype(np.int64)
    for key in keys[1:]:
        _, firsts, numbers = np.unique(numbers << 32 | key, return_index=True, return_inverse=True)
    ends = np.cumsum([len(own[0]) for own in every])
    wanted, given = np.flatnonzero(firsts < ends[0]), {}
    for (name, own), rows in zip(parts.items(), np.split(numbers, ends)[1:-1], strict=True):
        entries, ones = [rows.astype(np.int32), own[-1]], np.ones(len(rows), np.float32)
        given[name] = group(len(firsts), entries, ones, None, Merge.SUM).take(wanted)
    seen = given.get(seen_part(block), Csr.empty(len(wanted)))
    return Asked(keys[:, firsts[wanted]], seen, given.get(EXCLUDE))


def _themselves(space: Space, block: Block) -> Asked:
    keys = entities(space, False, block).keys
    return Asked(keys, as_rows(keys.T))
