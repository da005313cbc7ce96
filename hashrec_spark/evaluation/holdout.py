"""One split, packed once. Any number of models are trained and judged on the same blocks."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import TYPE_CHECKING

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.engine.base import Blocks, Engine
from hashrec_spark.engine.packing import Block, View, pack
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.engine.spaces import Indexed, Relation, read
from hashrec_spark.errors import DataError
from hashrec_spark.evaluation import baselines
from hashrec_spark.evaluation.protocols import TEST, Judge, Lister, Predictor, Scores
from hashrec_spark.families.data import INTERACTIONS, liked, merge_rule, prepare
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.survey import survey
from hashrec_spark.families.lhtd.rows import columns
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.layout import TIME, VALUE, Layout
from hashrec_spark.lists import lists
from hashrec_spark.lists.filters import side_relations, unfiltered
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.model.model import Model

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class Holdout:
    """Test rows lend the spaces their ids, and nothing else: no trainer or scorer reads a value.

    ``test`` holds goal rows alone. ``filters`` are ``allow``, ``deny`` and ``exclude``.
    A rating that a model with the settings ``read_by`` takes for a dislike is no like here either.
    """

    def __init__(
        self,
        engine: Engine,
        layout: Layout,
        training: DataFrame,
        test: DataFrame,
        trust: DataFrame | None = None,
        positive_above: float = 0,
        k: int = 10,
        *,
        items: DataFrame | None = None,
        profiles: DataFrame | None = None,
        filters: Mapping[str, DataFrame] | None = None,
        read_by: ModelSettings | None = None,
    ) -> None:
        start = time.perf_counter()
        self.training, self.k = training, k
        self.test = test.select([n for n in (*layout.keys, VALUE, TIME) if n in test.schema.names])
        self.items, self.profiles = items, profiles
        self._view = View(TEST, tuple(range(len(layout.keys))), merge_rule(layout))
        extra, views = side_relations(layout, "items", filters or {})
        extra[TEST], views[TEST] = Relation(self.test, layout.keys), self._view
        self._filtered = prepare(
            engine, layout, training, trust, extra, views, items=items, profiles=profiles
        )
        self.data = unfiltered(self._filtered)
        if isinstance(read_by, DTMFSettings) and layout.values == "rating":
            positive_above = max(positive_above, survey(self.data, read_by).reading.like_above)
        self.positive_above = positive_above
        self.likes = [np.zeros(len(self.data.spaces[key]), np.int32) for key in layout.keys]
        """For each id column, the training likes of each entity."""
        rows = np.zeros(2, np.int64)
        for sizes, counted in self.data.blocks.map(partial(_survey, positive_above)):
            rows += sizes
            for likes, (indexes, counts) in zip(self.likes, counted, strict=False):
                likes[indexes] += counts
        if not rows.all():
            raise DataError(
                f"The split leaves {rows[0]:,} likes to train on and {rows[1]:,} to test. Hold out "
                "another share, choose another split, or check model.positive_above."
            )
        sources = [Sharded.of(engine, [likes]) for likes in self.likes[:-1]]
        self._judge = Judge(sources, positive_above, layout.values == "count", k)
        self._kept = set(engine.held)
        self.seconds = time.perf_counter() - start
        """What reading and packing took, which counts towards the time of each fit."""

    def fit(self, settings: ModelSettings) -> Model:
        return Model.fit(self.data, settings)

    def lists(self, model: Model, settings: RecommendSettings) -> lists.Lister:
        """The lists that ``hashrec recommend`` would make, fallbacks included."""
        model = replace(model, data=self._filtered) if settings.filtered else model
        return model.lists(settings, self.items, self.profiles)

    def catalogue(self, lister: Lister, blocks: Blocks[Block] | None = None) -> Scores:
        judge = partial(self._judge.catalogue, lister)
        return reduce(add, (blocks or self.data.blocks).map(judge))

    def own_items(
        self, predictor: Predictor, on_scale: bool, blocks: Blocks[Block] | None = None
    ) -> Scores:
        judge = partial(self._judge.own_items, predictor, on_scale)
        return reduce(add, (blocks or self.data.blocks).map(judge))

    def beside_test(self, rows: DataFrame) -> Blocks[Block]:
        """The test rows, with another system's ``(*keys, value)`` as the part ``GIVEN``.

        Its rows with an id that the split lacks are left out: none of them could be a hit.
        """
        data, keys = self.data, self.data.layout.keys
        relations = {TEST: Relation(self.test, keys), baselines.GIVEN: Relation(rows, keys)}
        indexed = Indexed(read(data.engine, relations), data.spaces, dict.fromkeys(relations, keys))
        return pack(indexed, {name: self._view._replace(relation=name) for name in relations})

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Afterwards, free what the engine has been given since the split was packed."""
        try:
            yield
        finally:
            for held in self.data.engine.held - self._kept:
                held.release()


def _survey(positive_above: float, block: Block) -> tuple[list[int], list[tuple[Array, Array]]]:
    likes = {part: liked(block.part(part), positive_above) for part in (INTERACTIONS, TEST)}
    keys = columns(Block(block.span, likes))
    counted = [np.unique(key, return_counts=True) for key in keys]
    return [len(entries.values) for entries in likes.values()], counted


def tested(settings: RecommendSettings) -> RecommendSettings:
    """Items for whoever is tested, with nothing beside them."""
    unused = {"mode", "queries", "explain", "columns", "publish"}
    return RecommendSettings(**settings.model_dump(exclude=unused))
