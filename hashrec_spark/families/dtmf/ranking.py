"""What DTMF plugs into the ranker, and its predictions for given pairs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core.candidates import Queries, Scorer
from hashrec_spark.core.item_side import ItemSide, blends
from hashrec_spark.core.signals import Users
from hashrec_spark.engine.base import Shared
from hashrec_spark.engine.packing import Block, Span
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.families.base import CODES, LIKES, Parameters
from hashrec_spark.families.data import TRUST, Data, history_of, traits_of
from hashrec_spark.families.dtmf import trustees
from hashrec_spark.families.dtmf.item_side import item_side, reading_of
from hashrec_spark.families.dtmf.item_tables import Visible
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.sides import FACTORS
from hashrec_spark.families.dtmf.trainer import SCALE
from hashrec_spark.families.dtmf.trustees import Choices
from hashrec_spark.families.plug import NearestPlug, Plug, alike
from hashrec_spark.kernels.bits import distances
from hashrec_spark.kernels.ranking import products
from hashrec_spark.layout import ITEM, USER, Layout
from hashrec_spark.lists.settings import RecommendSettings


def items(
    data: Data, model: Parameters, trained: DTMFSettings, settings: RecommendSettings
) -> Plug:
    """Items for users. A block is one of ``data.blocks``."""
    reading = reading_of(data.layout, model, trained)
    visible = Visible(reading, None, data.spaces[USER].hashes, data.spaces[ITEM].hashes)
    if not (blends(model.shared) and settings.rerank):
        nearest = NearestPlug(model, USER, ITEM, trained.bits, settings.rerank)
        return trustees.beside(nearest, data, visible, settings.k)
    choices = None
    if data.spaces[USER].has(TRUST):
        choices = Choices.of(data, visible, model.entities[ITEM, LIKES])
    side = data.engine.share(item_side(data, model, trained))
    return _Blended(side, model.entities[USER, FACTORS], choices, settings.exclude_seen)


@dataclass(frozen=True)
class _Blended:
    side: Shared[ItemSide]
    factors: Sharded
    choices: Choices | None
    exclude_seen: bool
    numbers_a_query: int = 1000
    _last: dict[Span, tuple[Array, Csr, Csr]] = field(default_factory=dict)

    def scorer(self) -> Scorer[Any]:
        side = self.side.load()
        vote = self.choices.vote(side.arrays[LIKES]) if self.choices else 0
        return side.scorer(True, self.exclude_seen, vote)

    def queries(self, block: Block, keys: Array) -> Users:
        rows, (factors, voters, choices) = keys[0] - block.span.start, self._of_block(block)
        history, factors = history_of(block, rows), factors[rows]
        factors[history.entries.lengths == 0] = 0  # links alone give no taste, as in serving
        # Users who came after the model have a history, and no factors yet.
        if len(later := np.flatnonzero(~factors.any(axis=1) & (history.entries.lengths > 0))):
            factors[later] = self.side.load().factors(history.take(later))[0]
        return Users(history, factors, traits_of(block, rows), voters.take(rows), choices)

    def _of_block(self, block: Block) -> tuple[Array, Csr, Csr]:
        """Factors, trustees and their choices. Shards are read once a block, not once a batch."""
        if (span := block.span) not in self._last:
            self._last.clear()
            voters = Csr.empty(span.size), Csr.empty(0)
            if self.choices:
                voters = self.choices.voters(block, np.arange(span.size))
            self._last[span] = self.factors.slice(span.start, span.stop).copy(), *voters
        return self._last[span]


def similar_items(
    data: Data, model: Parameters, trained: DTMFSettings, settings: RecommendSettings
) -> Plug:
    """Items for items. A block is a span of items, with no parts."""
    if not (blends(model.shared) and settings.rerank):
        return alike(model, ITEM, trained.bits, settings.rerank)
    return _Similar(data.engine.share(item_side(data, model, trained)))


@dataclass(frozen=True)
class _Similar:
    side: Shared[ItemSide]
    numbers_a_query: int = 10_000

    def scorer(self) -> Scorer[Any]:
        return self.side.load().similar()

    def queries(self, block: Block, keys: Array) -> Queries:
        return self.side.load().item_queries(keys[0])


def predict(
    layout: Layout, model: Parameters, trained: DTMFSettings, rerank: bool, keys: Array
) -> Array:
    """With ``rerank``, the product of the factors; else the share of bits that agree.

    The ``paper`` objective maps either to the scale of the training values, and stays within it.
    """
    arrays = model.entities
    if rerank and (ITEM, FACTORS) in arrays:
        table, places = arrays[ITEM, FACTORS].gather(keys[1, :, None])
        scores = products(arrays[USER, FACTORS].take(keys[0]), table, places)[:, 0]
        agreement = (1 + scores / trained.bits) / 2
    else:
        apart = distances(arrays[USER, CODES].take(keys[0]), arrays[ITEM, CODES].take(keys[1]))
        scores = agreement = 1 - apart / trained.bits
    if SCALE not in model.shared:
        return scores
    least, greatest = model.shared[SCALE]
    values: Array = least + (greatest - least) * np.clip(agreement, 0, 1)
    return np.expm1(values) if layout.values == "count" else values
