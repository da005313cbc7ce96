"""Users for each item. The users' codes are scanned a part at a time, so they need not fit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core.candidates import Origin, Reasons
from hashrec_spark.core.ranker import Lists, Ranker
from hashrec_spark.core.rules import Rules
from hashrec_spark.engine.packing import Block, Entries, regroup, transposed
from hashrec_spark.engine.spaces import Space
from hashrec_spark.families.base import CODES, LIKES
from hashrec_spark.families.data import INTERACTIONS, Data, seen_part
from hashrec_spark.families.dtmf.sides import FACTORS
from hashrec_spark.families.plug import NearestPlug
from hashrec_spark.layout import ITEM, USER
from hashrec_spark.lists import filters
from hashrec_spark.lists.driver import NUMBERS_AT_ONCE, Asked, by_segment, entities
from hashrec_spark.lists.filters import EXCLUDE
from hashrec_spark.lists.lists import Lister, Ranked
from hashrec_spark.lists.rules import SharedRules
from hashrec_spark.lists.settings import RecommendSettings


def lister(
    data: Data, plug: NearestPlug, settings: RecommendSettings, rules: SharedRules | None
) -> Lister:
    users, items = data.spaces[USER], data.spaces[ITEM]
    blocks = regroup(data.blocks, partial(_by_item, rules, len(items)), [items])
    each = plug.model.entities[USER, CODES].nbytes // len(users)
    cuts = [*range(0, len(users), max(1, data.engine.budget // each)), len(users)]
    ranking = _Audiences(plug, users, items, cuts, settings, rules)
    return Lister(blocks, ranking, (ITEM, USER), settings.explain)


def _by_item(rules: SharedRules | None, size: int, block: Block) -> Iterator[Entries]:
    seen = block.part(seen_part(block))
    if rules:  # whoever has one variant of a product is in the audience of none
        seen = rules.items.load().excluded(seen, None, size)
    block = Block(block.span, {**block.parts, INTERACTIONS: seen})
    return (transposed(block, part, part, ITEM) for part in (INTERACTIONS, EXCLUDE))


@dataclass(frozen=True)
class _Audiences:
    plug: NearestPlug
    users: Space
    items: Space
    cuts: list[int]
    settings: RecommendSettings
    rules: SharedRules | None

    def __call__(self, block: Block) -> Iterator[Ranked]:
        s, (_, start, stop) = self.settings, block.span
        asked = entities(self.items, s.exclude_seen, block)
        rules = self.rules.items.load() if self.rules else Rules()
        wanted = asked.keys[0][filters.allowed(self.items, start, stop)[asked.keys[0] - start]]
        rows = np.searchsorted(asked.keys[0], rules.meeting("eligible", wanted))
        step = max(1, NUMBERS_AT_ONCE // min(s.shortlist, len(self.users)))
        for first in range(0, len(rows), step):
            own = asked.take(rows[first : first + step])
            best = Ranked.blank(list(own.keys), min(s.k, len(self.users)))
            for part in pairwise(self.cuts):
                for places, found in self._among(*part, own, rules):
                    self._merge(best, places, found)
            yield best._replace(reasons=self._reasons(best)) if s.explain else best

    def _among(
        self, start: int, stop: int, asked: Asked, rules: Rules
    ) -> Iterator[tuple[Array, Lists]]:
        """For each segment of these users, the places of the items that it may get, and lists."""
        scorer, s = replace(self.plug, part=(start, stop)).scorer(), self.settings
        order = filters.listed_order(self.users, scorer.likes, start)
        queries, items = self.plug.queries(None, asked.keys), asked.keys[0]
        barred = asked.seen, asked.excluded or Csr.empty(len(items))
        seen, excluded = (_within(own, start, stop) for own in barred)
        for segment, members in by_segment(self.rules, order + start):
            places = np.searchsorted(items, rules.matching(items, segment, len(self.items)))
            if len(places) and len(members):
                ranker = Ranker(scorer, order[members], scorer.likes)
                sizes = min(s.k, len(members)), min(s.shortlist, len(members))
                own = queries.take(places), seen.take(places)
                found = ranker.rank(*own, *sizes, excluded=excluded.take(places))
                yield (
                    places,
                    found._replace(items=np.where(found.items < 0, -1, found.items + start)),
                )

    def _merge(self, best: Ranked, rows: Array, found: Lists) -> None:
        """Users who only fill a list stay last, the most active first."""
        held = best.targets, best.scores, best.origins
        users, scores, origins = (
            np.hstack((a[rows], b)) for a, b in zip(held, found[:3], strict=True)
        )
        filling = origins == Origin.popular
        merit = scores.astype(np.float64)
        merit[filling] = self.plug.model.entities[USER, LIKES].take(np.maximum(users[filling], 0))
        places = np.lexsort((-merit, filling, users < 0))[:, : best.targets.shape[1]]
        for target, source in zip(held, (users, scores, origins), strict=True):
            target[rows] = np.take_along_axis(source, places, 1)
        best.scores[rows] = np.minimum.accumulate(best.scores[rows], axis=1)

    def _reasons(self, best: Ranked) -> Reasons:
        by_factors = self.plug.rerank and (USER, FACTORS) in self.plug.model.entities
        names = "factors" if by_factors else "codes", "popular"
        filling = (best.origins == Origin.popular).astype(np.uint8)
        return Reasons(names, filling, np.full(filling.shape, -1, np.int32))


def _within(entries: Csr, start: int, stop: int) -> Csr:
    entries = entries.where((entries.columns >= start) & (entries.columns < stop))
    return entries._replace(columns=entries.columns - np.int32(start))
