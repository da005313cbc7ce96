"""Lists for queries of several entities: which a block holds, and what each may be given."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.engine.packing import Block
from hashrec_spark.engine.spaces import Space
from hashrec_spark.families.base import Parameters
from hashrec_spark.families.data import INTERACTIONS, Data
from hashrec_spark.families.lhtd.rows import columns
from hashrec_spark.families.lhtd.search import Search, Targets
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.kernels.grouping import Merge, group
from hashrec_spark.lists import fallbacks, filters, matrix
from hashrec_spark.lists.filters import EXCLUDE, QUERIES
from hashrec_spark.lists.lists import Origin, Ranked, Scorer
from hashrec_spark.lists.settings import RecommendSettings

_NUMBERS_AT_ONCE = 2**21


def scorer(
    data: Data, model: Parameters, trained: LHTDSettings, settings: RecommendSettings
) -> Scorer:
    if settings.mode != "items":
        return matrix.scorer(data, model, trained, settings)
    names = data.layout.keys
    data.require_room(names[-1], trained.bits)
    asked = QUERIES if data.spaces[names[0]].has(QUERIES) else INTERACTIONS
    ranker = _Ranker(Search(model, trained, names), data.spaces[names[-1]], asked, settings)
    return Scorer(data.blocks, ranker, names)


def queries_of(block: Block, asked: str, barred: list[str], sources: int) -> tuple[Array, Csr]:
    """The distinct (sources, q) combinations in one part, and the targets that others give them."""
    parts = [columns(block, part) for part in (asked, *barred) if len(block.part(part).values)]
    keys = np.concatenate([part[:sources] for part in parts], axis=1)
    numbers = keys[0].astype(np.int64)
    for key in keys[1:]:
        _, firsts, numbers = np.unique(numbers << 32 | key, return_index=True, return_inverse=True)
    count = len(parts[0][0])
    wanted = np.flatnonzero(firsts < count)
    targets = np.concatenate([np.empty(0, np.int32), *(part[-1] for part in parts[1:])])
    entries = [numbers[count:].astype(np.int32), targets]
    given = group(len(firsts), entries, np.ones(len(targets), np.float32), None, Merge.SUM)
    return keys[:, firsts[wanted]], given.take(wanted)


@dataclass(frozen=True)
class _Ranker:
    search: Search
    space: Space
    asked: str
    """The part whose source combinations are scored."""
    settings: RecommendSettings

    @cached_property
    def targets(self) -> tuple[Array, Array, Targets]:
        """Their popularity, the eligible ones in order, and what the search needs of them."""
        popularity = self.search.popularity()
        order = filters.listed_order(self.space, popularity)
        return popularity, order, self.search.targets(order)

    def __call__(self, block: Block) -> Iterator[Ranked]:
        if not len(block.part(self.asked).values):
            return
        barred = [EXCLUDE, INTERACTIONS][: 1 + self.settings.exclude_seen]
        queries, excluded = queries_of(block, self.asked, barred, len(self.search.sources))
        step = max(1, _NUMBERS_AT_ONCE // (self.settings.shortlist + self.search.numbers_a_query))
        for first in range(0, queries.shape[1], step):
            rows = np.arange(first, min(first + step, queries.shape[1]))
            yield self._rank(queries[:, rows], excluded.take(rows))

    def _rank(self, queries: Array, excluded: Csr) -> Ranked:
        (popularity, order, targets), s = self.targets, self.settings
        ranked = Ranked.blank(list(queries), s.k)
        known = self.search.known(queries)
        for origin, chosen in (
            (Origin.model, known.all(axis=0)),
            (Origin.partial, known.any(axis=0) & ~known.all(axis=0)),
        ):
            if len(rows := np.flatnonzero(chosen)):
                own, barred = queries[:, rows], excluded.take(rows)
                found, scores = self.search.nearest(targets, own, barred, s.shortlist)
                if s.rerank:
                    found, scores = self.search.rerank(targets, own, barred, found, s.k)
                ranked.put(rows, found, scores, origin)
        fallbacks.top_up(ranked, order, popularity, excluded)
        return ranked
