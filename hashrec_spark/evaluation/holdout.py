"""One split, packed once. Any number of models are trained and judged on the same blocks."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, reduce
from operator import add
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.engine.base import Blocks, Engine
from hashrec_spark.engine.packing import Block, View, pack
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.engine.spaces import Indexed, Relation, read
from hashrec_spark.errors import DataError
from hashrec_spark.evaluation import baselines
from hashrec_spark.evaluation.protocols import TEST, Judge, Lister, Predictor, Scores
from hashrec_spark.evaluation.splits import at_random
from hashrec_spark.families.base import Fitted, Parameters, Trainer, train
from hashrec_spark.families.choice import family_of
from hashrec_spark.families.data import INTERACTIONS, liked, merge_rule, prepare
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.sides import Packed
from hashrec_spark.families.dtmf.trainer import DTMFTrainer
from hashrec_spark.families.lhtd.rows import columns
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.layout import Layout
from hashrec_spark.lists.settings import RecommendSettings

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class Holdout:
    """Test rows lend the spaces their ids, and nothing else: no trainer or scorer reads a value."""

    def __init__(
        self,
        engine: Engine,
        layout: Layout,
        training: DataFrame,
        test: DataFrame,
        trust: DataFrame | None = None,
        positive_above: float = 0,
        k: int = 10,
    ) -> None:
        start = time.perf_counter()
        self.training, self.test, self.positive_above, self.k = training, test, positive_above, k
        self._view = View(TEST, tuple(range(len(layout.keys))), merge_rule(layout))
        held_out = {TEST: Relation(test, layout.keys)}
        self.data = prepare(engine, layout, training, trust, held_out, {TEST: self._view})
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
        self._packed: dict[tuple[object, ...], Packed] = {}
        self._kept = set(engine.held)
        self.seconds = time.perf_counter() - start
        """What reading and packing took, which counts towards the time of each fit."""

    def fit(self, settings: ModelSettings) -> Fitted:
        return train(self.trainer(settings))

    def trainer(self, settings: ModelSettings) -> Trainer:
        if not isinstance(settings, DTMFSettings):
            return family_of(self.data.layout).trainer(self.data, settings, None)
        key = settings.objective, settings.positive_above, settings.trust_weight > 0
        if key not in self._packed:
            before = set(self.data.engine.held)
            self._packed[key] = Packed(self.data, settings)
            self._kept |= self.data.engine.held - before
        return DTMFTrainer(self.data, settings, packed=self._packed[key])

    def lister(
        self, model: Parameters, trained: ModelSettings, settings: RecommendSettings
    ) -> Lister:
        """The lists that ``hashrec recommend`` would make, fallbacks included."""
        return family_of(self.data.layout).scorer(self.data, model, trained, settings).rank

    def catalogue(self, lister: Lister, blocks: Blocks[Block] | None = None) -> Scores:
        judge = partial(self._judge.catalogue, lister)
        return reduce(add, (blocks or self.data.blocks).map(judge))

    def own_items(
        self, predictor: Predictor, on_scale: bool, blocks: Blocks[Block] | None = None
    ) -> Scores:
        judge = partial(self._judge.own_items, predictor, on_scale)
        return reduce(add, (blocks or self.data.blocks).map(judge))

    def beside_test(self, rows: DataFrame) -> Blocks[Block]:
        """The test rows, with another system's ``(*keys, value)`` as the part ``GIVEN``."""
        data, keys = self.data, self.data.layout.keys
        frames = {TEST: self.test, baselines.GIVEN: rows}
        chunks = read(data.engine, {name: Relation(frame, keys) for name, frame in frames.items()})
        indexed = Indexed(chunks, data.spaces, dict.fromkeys(frames, keys))
        return pack(indexed, {name: self._view._replace(relation=name) for name in frames})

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


class Check(NamedTuple):
    """NDCG@10 over the whole catalogue, for warm and cold queries together."""

    model: float
    popularity: float
    queries: int


def check(
    engine: Engine,
    layout: Layout,
    interactions: DataFrame,
    trust: DataFrame | None,
    settings: ModelSettings,
    share: float,
    seed: int,
    recommend: RecommendSettings | None = None,
) -> Check:
    """Train on all but a random ``share`` of the interactions, and score on that share."""
    training, test = at_random(interactions, layout, share, seed)
    holdout = Holdout(engine, layout, training, test, trust, settings.positive_above)
    options = unfiltered(recommend or RecommendSettings()).model_copy(update={"k": holdout.k})
    listers = (
        holdout.lister(holdout.fit(settings).parameters, settings, options),
        baselines.ordered_by(holdout.data, holdout.likes[-1], options),
    )
    model, popular = (s.warm + s.cold for s in map(holdout.catalogue, listers))
    return Check(model["ndcg"], popular["ndcg"], model.queries)


def unfiltered(settings: RecommendSettings) -> RecommendSettings:
    """Items for whoever is tested, from the whole catalogue."""
    kept = {"k", "rerank", "candidates", "exclude_seen"}
    return RecommendSettings(**settings.model_dump(include=kept))
