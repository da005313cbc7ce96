"""Scores for given rows: (user, item) pairs, or a tensor's sources and target."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from hashrec_spark.arrays import Array, from_half
from hashrec_spark.engine.packing import Block, View
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.engine.spaces import Relation
from hashrec_spark.families.base import CODES, LIKES, Parameters
from hashrec_spark.families.data import Data
from hashrec_spark.families.dtmf.sides import FACTORS
from hashrec_spark.families.dtmf.trainer import SCALE
from hashrec_spark.families.lhtd.rows import columns
from hashrec_spark.families.lhtd.search import Search
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.layout import Layout

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

PAIRS = "pairs"
_NUMBERS_AT_ONCE = 2**22


def side_relations(layout: Layout, rows: DataFrame) -> tuple[dict[str, Relation], dict[str, View]]:
    """What ``models.data.prepare`` needs in order to take in ``rows``, which hold only the ids."""
    view = View(PAIRS, tuple(range(len(layout.keys))))
    return {PAIRS: Relation(rows, layout.keys)}, {PAIRS: view}


@dataclass(frozen=True)
class PairScorer:
    """With ``rerank``, the product of the factors; else the share of bits that agree.

    DTMF's ``paper`` objective maps either to the scale of the training values, and stays within it.
    """

    layout: Layout
    model: Parameters
    trained: ModelSettings
    rerank: bool = True

    def __call__(self, keys: Sequence[Array]) -> Array:
        """float32 (n,) for index columns. An entity that never trained scores as its rows are."""
        widths = (np.prod(rows.blank.shape[1:]) for rows in self.model.entities.values())
        step = max(1, _NUMBERS_AT_ONCE // int(sum(widths)))
        rows = np.stack(keys)
        parts = [self._scores(rows[:, at : at + step]) for at in range(0, rows.shape[1], step)]
        return np.concatenate([np.empty(0), *parts], dtype=np.float32)

    def known(self, keys: Sequence[Array]) -> Array:
        """Whether the model has learned every entity of a row."""
        pairs = zip(self.layout.keys, keys, strict=True)
        return np.asarray(np.all([self._take(s, LIKES, own) > 0 for s, own in pairs], axis=0))

    def frame(self, data: Data) -> DataFrame:
        """Each distinct row of the part ``PAIRS``: its ids as text, and ``score`` or null."""
        schema = ", ".join(f"`{key}` string" for key in self.layout.keys)
        ids = [data.spaces[key].ids for key in self.layout.keys]
        return data.blocks.frame(partial(self._rows, ids), f"{schema}, score float")

    def _rows(self, ids: list[Sharded], block: Block) -> Iterator[pa.RecordBatch]:
        if len(block.part(PAIRS).values):
            keys = columns(block, PAIRS)
            texts = [own.take(at).cast(pa.string()) for own, at in zip(ids, keys, strict=True)]
            scores = pa.array(self(keys), mask=~self.known(keys))
            yield pa.record_batch([*texts, scores], [*self.layout.keys, "score"])

    def _scores(self, rows: Array) -> Array:
        names, bits = self.layout.keys, self.trained.bits
        search = None
        if isinstance(self.trained, LHTDSettings):
            search = Search(self.model, self.trained, names)
        if self.rerank and (names[-1], FACTORS) in self.model.entities:
            targets = from_half(self._take(names[-1], FACTORS, rows[-1]))
            if search:
                agreement: Array = np.einsum("qf,qf->q", search.vectors(rows[:-1]), targets)
                return np.asarray((1 + agreement) / 2)
            users = from_half(self._take(names[0], FACTORS, rows[0]))
            products: Array = np.einsum("qf,qf->q", users, targets)
            if SCALE not in self.model.shared:
                return products
            return self._on_scale((1 + products / bits) / 2)
        if search:
            codes, weights = search.codes(rows[:-1])
        else:
            codes, weights = self._take(names[0], CODES, rows[0])[:, None], np.ones((1, 1))
        distances = np.bitwise_count(codes ^ self._take(names[-1], CODES, rows[-1])[:, None])
        total = (distances.sum(axis=2, dtype=np.int64) * weights).sum(axis=1)
        return self._on_scale(1 - total / (bits * np.maximum(weights.sum(axis=1), 1)))

    def _on_scale(self, agreement: Array) -> Array:
        if SCALE not in self.model.shared:
            return agreement
        least, greatest = self.model.shared[SCALE]
        values: Array = least + (greatest - least) * np.clip(agreement, 0, 1)
        return np.expm1(values) if self.layout.values == "count" else values

    def _take(self, space: str, name: str, indexes: Array) -> Array:
        return np.asarray(self.model.entities[space, name].take(indexes))
