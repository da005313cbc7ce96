"""Users for each item. The users' codes are scanned a part at a time, so they need not fit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core.candidates import Origin, Reasons
from hashrec_spark.core.ranker import Lists, Ranker
from hashrec_spark.core.rules import Rules, Segment
from hashrec_spark.engine.packing import Block, Entries, regroup, transposed
from hashrec_spark.engine.spaces import Space
from hashrec_spark.families.base import CODES, LIKES
from hashrec_spark.families.data import INTERACTIONS, Data
from hashrec_spark.families.plug import NearestPlug
from hashrec_spark.kernels.grouping import split
from hashrec_spark.layout import ITEM, USER
from hashrec_spark.lists import filters
from hashrec_spark.lists.driver import NUMBERS_AT_ONCE, Asked, entities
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
    if rules:  # whoever has one variant of a product is in the audience of none
        seen = rules.items.load().excluded(block.part(INTERACTIONS), None, size)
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
        asked = entities(self.items, self.settings.exclude_seen, block)
        rules = self.rules.items.load() if self.rules else Rules()
        eligible = np.isin(asked.keys[0], rules.meeting("eligible", asked.keys[0]))
        rows = np.flatnonzero(eligible)
        step = max(1, NUMBERS_AT_ONCE // min(self.settings.shortlist, len(self.users)))
        for first in range(0, len(rows), step):
            own = asked.take(rows[first : first + step])
            best = self._among(0, own, rules)
            for part in range(1, len(self.cuts) - 1):
                best = self._merged(best, self._among(part, own, rules))
            yield Ranked(list(own.keys), *best)

    @cached_property
    def _rankers(self) -> Any:
        return lru_cache(1)(self._ranker)

    def _ranker(self, part: int) -> Ranker:
        start, stop = self.cuts[part : part + 2]
        likes = self.plug.model.entities[USER, LIKES].slice(start, stop)
        order = filters.listed_order(self.users, likes, start)
        scorer = replace(self.plug, part=(start, stop)).scorer()
        return Ranker(scorer, order, likes, self._matching(start, stop))

    def _matching(self, start: int, stop: int) -> Rules:
        """``match`` the other way round: for each value, the users of this part who have it."""
        if not (self.rules and self.rules.segments):
            return Rules()
        numbers, distinct = self.rules.segments
        pairs, arrays = self.rules.items.load().spec["match"], {}
        for pair, (_, texts) in enumerate(pairs):
            values = [segment[pair] for segment in distinct.load()]
            flat = np.array([value for own in values for value in own], np.int32)
            own = Csr(np.cumsum([0, *map(len, values)]), flat, flat).take(
                numbers.slice(start, stop)
            )
            order, arrays[f"starts_{pair}"] = split(own.columns, len(texts))
            arrays[f"items_{pair}"] = own.rows[order]
        return Rules(arrays, {"match": pairs})

    def _among(self, part: int, asked: Asked, rules: Rules) -> Lists:
        s, (start, stop) = self.settings, self.cuts[part : part + 2]
        k, depth = min(s.k, len(self.users)), min(s.shortlist, stop - start)
        whole = Ranked.blank(list(asked.keys), k)
        reasons = Reasons.only("popular", whole.targets) if s.explain else None
        for segment, rows in _by_values(rules, asked.keys[0]).items():
            keys, seen, excluded = asked.take(at := np.array(rows))
            lists = self._rankers(part).rank(
                self.plug.queries(None, keys),
                _within(seen, start, stop),
                k,
                depth,
                excluded=_within(excluded, start, stop) if excluded else None,
                segment=segment,
                explain=s.explain,
            )
            whole.targets[at] = np.where(lists.items < 0, -1, lists.items + start)
            whole.scores[at], whole.origins[at] = lists.scores, lists.origins
            if reasons:
                reasons.signals[at] = lists.reasons.signals
                reasons = reasons._replace(names=max(reasons.names, lists.reasons.names))
        return Lists(whole.targets, whole.scores, whole.origins, reasons)

    def _merged(self, a: Lists, b: Lists) -> Lists:
        """The best of both. Users who only fill a list stay last, the most active first."""
        users, scores, origins = (np.hstack(pair) for pair in zip(a[:3], b[:3], strict=True))
        filling = origins == Origin.popular
        likes = self.plug.model.entities[USER, LIKES].take(np.where(filling, users, 0))
        merit = np.where(filling, likes, scores)
        places = np.lexsort((-merit, filling, users < 0))[:, : a.items.shape[1]]
        taken = partial(np.take_along_axis, indices=places, axis=1)
        reasons = None
        if a.reasons and b.reasons:
            signals = taken(np.hstack((a.reasons.signals, b.reasons.signals)))
            reasons = Reasons(max(a.reasons.names, b.reasons.names), signals, a.reasons.because)
        return Lists(taken(users), np.minimum.accumulate(taken(scores), 1), taken(origins), reasons)


def _by_values(rules: Rules, items: Array) -> dict[Segment, list[int]]:
    """The places in ``items``, which ascend, of those with the same values of ``match``."""
    values: list[list[list[int]]] = [[[] for _ in rules.numbers] for _ in items]
    for pair in range(len(rules.numbers)):
        starts, members = rules.arrays[f"starts_{pair}"], rules.arrays[f"items_{pair}"]
        entries = np.flatnonzero(np.isin(members, items))
        numbers = np.searchsorted(starts, entries, "right") - 1
        for row, value in zip(np.searchsorted(items, members[entries]), numbers, strict=True):
            values[row][pair].append(int(value))
    found: dict[Segment, list[int]] = {}
    for row, own in enumerate(values):
        found.setdefault(tuple(map(tuple, own)), []).append(row)
    return found


def _within(entries: Csr, start: int, stop: int) -> Csr:
    entries = entries.where((entries.columns >= start) & (entries.columns < stop))
    return entries._replace(columns=entries.columns - np.int32(start))
