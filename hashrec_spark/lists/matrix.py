"""Lists for queries of one entity: items for users, users for items, and neighbours."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.engine.base import Blocks
from hashrec_spark.engine.packing import Block, Entries, regroup, spans, transposed
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.engine.spaces import Space
from hashrec_spark.families.base import CODES, LIKES, Parameters
from hashrec_spark.families.data import INTERACTIONS, TRUST, Data, liked, model_relation
from hashrec_spark.families.dtmf.sides import FACTORS
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.kernels.bits import pack
from hashrec_spark.kernels.ranking import best, products
from hashrec_spark.kernels.topk import Catalogue, catalogue, nearest
from hashrec_spark.layout import ITEM
from hashrec_spark.lists import fallbacks, filters
from hashrec_spark.lists.filters import EXCLUDE, QUERIES
from hashrec_spark.lists.lists import Origin, Ranked, Scorer
from hashrec_spark.lists.settings import RecommendSettings

_CANDIDATES_AT_ONCE = 2**21


@dataclass(frozen=True)
class _Entities:
    space: Space
    codes: Sharded
    likes: Sharded
    factors: Sharded | None


def scorer(
    data: Data, model: Parameters, trained: ModelSettings, settings: RecommendSettings
) -> Scorer:
    (query,), target = filters.axes(data.layout, settings.mode)
    names = data.layout.keys[query], data.layout.keys[target]
    found = model.entities
    asking, listed = (
        _Entities(data.spaces[n], found[n, CODES], found[n, LIKES], found.get((n, FACTORS)))
        for n in names
    )
    data.require_room(names[1], trained.bits)
    bits, choices = trained.bits, None
    blocks: Blocks[Block] = data.blocks
    if query == target:
        blocks = data.engine.spread([Block(span, {}) for span in spans([asking.space])])
        # Alike means at a small angle, whatever the two are in popularity.
        bits -= len(model.shared.get("levels", ()))
    elif names[0] == ITEM:
        blocks = regroup(blocks, _by_item, [asking.space])
    elif _some_only_trust(asking):
        choices = fallbacks.choices_for(data, asking.likes, listed.likes, trained.positive_above)
    if not settings.rerank or listed.factors is None:
        settings = settings.model_copy(update={"rerank": False})
    return Scorer(blocks, _Ranker(asking, listed, bits, settings, choices), names)


def _by_item(block: Block) -> Iterator[Entries]:
    return (transposed(block, part, part, ITEM) for part in (INTERACTIONS, EXCLUDE))


def _some_only_trust(users: _Entities) -> bool:
    space = users.space
    return space.has(TRUST) and any(
        (space.occurs_in(TRUST, start=a, stop=b, column=0) & (users.likes.slice(a, b) == 0)).any()
        for _, a, b in spans([space])
    )


@dataclass(frozen=True)
class _Ranker:
    asking: _Entities
    listed: _Entities
    bits: int
    settings: RecommendSettings
    choices: fallbacks.Choices | None

    @property
    def similar(self) -> bool:
        return self.asking.space.name == self.listed.space.name

    @cached_property
    def targets(self) -> tuple[Array, Array, Catalogue]:
        """Their popularity, the eligible ones in order, and those that the model has learned."""
        popularity = self.listed.likes.whole()
        order = filters.listed_order(self.listed.space, popularity)
        codes = self._cut(self.listed.codes.whole())
        return popularity, order, catalogue(codes, self.bits, order[popularity[order] > 0])

    def __call__(self, block: Block) -> Iterator[Ranked]:
        space, (_, start, stop) = self.asking.space, block.span
        sources = (
            [QUERIES] if space.has(QUERIES) else [INTERACTIONS, TRUST, model_relation(space.name)]
        )
        asked = np.flatnonzero(space.occurs_in(*sources, start=start, stop=stop))
        excluded = filters.excluded(block, self.settings)
        if self.similar:
            excluded = filters.as_rows(np.arange(start, stop)[:, None])
        step = max(1, _CANDIDATES_AT_ONCE // self.settings.shortlist)
        for first in range(0, len(asked), step):
            rows = asked[first : first + step]
            links = liked(block.part(TRUST).take(rows)) if self.choices else None
            yield self._rank(rows + start, excluded.take(rows), links)

    def _rank(self, queries: Array, excluded: Csr, links: Csr | None) -> Ranked:
        (popularity, order, _), k = self.targets, self.settings.k
        ranked = Ranked.blank([queries], k)
        learned = self.asking.likes.take(queries) > 0
        warm, cold = np.flatnonzero(learned), np.flatnonzero(~learned)
        ranked.put(warm, *self._nearest(queries[warm], excluded.take(warm)), Origin.model)
        if links is not None and self.choices is not None and len(cold):
            served, targets, scores = fallbacks.from_trustees(
                links.take(cold), self.choices, order, popularity, excluded.take(cold), k
            )
            ranked.put(cold[served], targets, scores, Origin.trust)
        fallbacks.top_up(ranked, order, popularity, excluded)
        return ranked

    def _nearest(self, queries: Array, excluded: Csr) -> tuple[Array, Array]:
        codes = self._cut(self.asking.codes.take(queries))
        found, distances = nearest(self.targets[2], codes, self.settings.shortlist, excluded)
        if not (self.settings.rerank and self.asking.factors and self.listed.factors):
            return found, 1 - distances / self.bits
        table, places = self.listed.factors.gather(np.maximum(found, 0))
        scores = products(self.asking.factors.take(queries), table, places, unit=self.similar)
        return best(found, scores, self.settings.k)

    def _cut(self, codes: Array) -> Array:
        """Only the first ``bits``."""
        mask = pack(np.ones((1, self.bits)))
        return np.asarray(codes[:, : mask.shape[1]] & mask)
