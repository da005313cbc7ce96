"""The batch driver: for each block, find who is asked and what they may not get, and rank."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core import recall
from hashrec_spark.core.ranker import Ranker
from hashrec_spark.core.rules import Segment, as_rows
from hashrec_spark.engine.base import Blocks, Shared
from hashrec_spark.engine.packing import Block, Span, spans
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.engine.spaces import Space
from hashrec_spark.families.data import INTERACTIONS, Data, seen_part
from hashrec_spark.families.lhtd.rows import columns
from hashrec_spark.families.plug import Plug
from hashrec_spark.kernels import topk
from hashrec_spark.kernels.grouping import Merge, group, split
from hashrec_spark.lists import filters
from hashrec_spark.lists.filters import EXCLUDE, QUERIES
from hashrec_spark.lists.lists import Lister, Ranked
from hashrec_spark.lists.rules import SharedRules
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.progress import log

NUMBERS_AT_ONCE = 2**21
_INDEX_PAYS = 10_000  # about as many exact scans cost what building an index does
_SAMPLE, _SAMPLED_BLOCKS = 1000, 16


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
    ranking = ranking.searching(data, data.blocks, data.spaces[names[0]])
    return Lister(data.blocks, ranking, names, settings.explain)


def neighbours(
    data: Data,
    space: Space,
    plug: Plug,
    popularity: Sharded,
    settings: RecommendSettings,
    rules: SharedRules | None = None,
    scans: bool = True,
) -> Lister:
    """For each entity of a space, others of it. The plug's blocks are spans without parts.

    Unless it ``scans`` codes, the plug's offers are all there is: nothing is indexed or filled in.
    """
    blocks = data.engine.spread([Block(span, {}) for span in spans([space])])
    ranking = Ranking(plug, partial(_themselves, space), space, popularity, settings, rules, scans)
    ranking = ranking.searching(data, blocks, space) if scans else ranking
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
    held: Shared[list[Ranker]] | None = None
    """With an index: where a process keeps its ranker from task to task, as it is dear to make."""
    slack: int | None = None

    @cached_property
    def ranker(self) -> Ranker:
        held = self.held.load() if self.held else []
        if not held:
            popularity = self.popularity.whole()
            order = filters.listed_order(self.listed, popularity)
            rules = self.rules.items.load() if self.rules else None
            indexed = self.held is not None
            held.append(Ranker(self.plug.scorer(), order, popularity, rules, self.fill, indexed))
        held[0].index.slack = self.slack
        return held[0]

    def __call__(self, block: Block) -> Iterator[Ranked]:
        return self._lists(block, self.ask(block))

    def _lists(self, block: Block, asked: Asked) -> Iterator[Ranked]:
        s = self.settings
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

    def searching(self, data: Data, blocks: Blocks[Block], asking: Space) -> Ranking:
        """With an index where one pays, searched as widely as a sample of the queries needs."""
        if len(self.listed) < topk.INDEXED_FROM:
            return self
        counts = dict(data.over(asking.name, partial(_count_asked, asking)))
        if sum(counts.values()) < _INDEX_PAYS:
            return self
        busy = [span for span, count in counts.items() if count]
        busy = busy[:: -(-len(busy) // _SAMPLED_BLOCKS)]
        indexed = replace(self, held=data.engine.share([]))
        trials = blocks.map(partial(indexed._trial, dict.fromkeys(busy, -(-_SAMPLE // len(busy)))))
        shares = np.concatenate([own for own in trials if own is not None], axis=2)
        width = recall.narrowest(shares)
        if width.queries:
            log.info("index: %s", width)
        return replace(indexed, slack=width.slack)

    def _trial(self, wanted: Mapping[Span, int], block: Block) -> Array | None:
        if block.span not in wanted:
            return None
        asked = self.ask(block)
        count = asked.keys.shape[1]
        asked = asked.take(np.arange(0, count, max(1, count // wanted[block.span])))

        def lists() -> Array:
            parts = [own.targets for own in self._lists(block, asked)]
            return np.concatenate([np.empty((0, self.settings.k), np.int32), *parts])

        return recall.trial(self.ranker.index, lists)


def _count_asked(space: Space, span: Span) -> tuple[Span, int]:
    return span, int(filters.asked(space, span).sum())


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
