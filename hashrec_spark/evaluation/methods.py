"""Train and judge the model and each baseline, on one split."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hashrec_spark.engine.base import Blocks
from hashrec_spark.engine.packing import Block
from hashrec_spark.errors import DataError, TrainingError
from hashrec_spark.evaluation import als, baselines, tensor_baselines
from hashrec_spark.evaluation.holdout import Holdout
from hashrec_spark.evaluation.protocols import TEST, Scores
from hashrec_spark.evaluation.settings import ALSSettings, Baseline, EvaluateSettings
from hashrec_spark.evaluation.splits import is_goal
from hashrec_spark.families.base import CODES
from hashrec_spark.families.dtmf.sides import FACTORS
from hashrec_spark.families.lhtd.counts import CHOICES, VOTES
from hashrec_spark.families.lhtd.rows import columns
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.families.lhtd.trainer import RELAXED
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.layout import ITEM, USER, VALUE
from hashrec_spark.lists import pairs
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.model.model import Model
from hashrec_spark.progress import log

MODEL, HAMMING = "hashrec", "hashrec, Hamming alone"
RULED, ALS, OWN = "hashrec, with the rules", "MLlib ALS", "your lists"


@dataclass(frozen=True)
class Result:
    method: str
    scores: Scores
    fit_seconds: float
    score_seconds: float
    bits: int | None = None
    size: int | None = None
    """The bytes that scoring needs."""
    settings: dict[str, Any] = field(default_factory=dict)
    figures: dict[str, Any] = field(default_factory=dict)


Further = Callable[["Comparison", str, ModelSettings], list[Result]]
"""Runs a baseline, by name, that is not one of this package's."""


@dataclass(frozen=True)
class Comparison:
    holdout: Holdout
    recommend: RecommendSettings
    evaluate: EvaluateSettings

    @property
    def own_items(self) -> bool:
        return self.evaluate.protocol == "own_items"

    @property
    def readings(self) -> dict[str, RecommendSettings]:
        """The ways to score the configured model. The first is the one that baselines meet."""
        plain = self.recommend.unfiltered
        found = {MODEL: plain} if plain.rerank else {}
        found[HAMMING] = plain.model_copy(update={"rerank": False})
        return found | ({RULED: self.recommend} if self.recommend.filtered else {})

    def judge(self, model: Model, reading: RecommendSettings) -> Scores:
        if not self.own_items:
            return self.holdout.catalogue(self.holdout.lists(model, reading).rank)
        predict = partial(
            pairs.predict, model.layout, model.parameters, model.settings, reading.rerank
        )
        on_scale = model.settings.objective == "paper" and model.layout.values == "rating"
        return self.holdout.own_items(lambda block: predict(columns(block, TEST)), on_scale)

    def models(
        self, settings: ModelSettings, readings: Mapping[str, RecommendSettings]
    ) -> list[Result]:
        """Train once, and score in each of the named ways."""
        results = []
        with self.holdout.trial():
            start = time.perf_counter()
            model = self.holdout.fit(settings)
            fit = time.perf_counter() - start + self.holdout.seconds
            figures = model.figures | {"codes": self._distinct_codes(model)}
            for name, reading in readings.items():
                start = time.perf_counter()
                scores = self.judge(model, reading)
                seconds, size = time.perf_counter() - start, _size(model, reading.rerank)
                described = settings.bits, size, settings.model_dump(), figures
                results.append(Result(name, scores, fit, seconds, *described))
        return results

    def model(self, name: str, settings: ModelSettings, rerank: bool) -> Result:
        reading = self.recommend.unfiltered.model_copy(update={"rerank": rerank})
        return self.models(settings, {name: reading})[0]

    def baseline(
        self, name: Baseline, model: ModelSettings, further: Further | None = None
    ) -> list[Result]:
        """``further`` is needed for the papers', which take their code length from ``model``."""
        try:
            with self.holdout.trial():
                if name == "als":
                    return [self._als()]
                if name == "counts":
                    return list(self._counts())
                if name in ("popularity", "item_mean"):
                    return [self._same_for_all(name)]
                if further is None:
                    raise ValueError(f"Nothing was given that runs the baseline {name}.")
                return further(self, name, model)
        except TrainingError as error:
            log.warning("The baseline %s is left out. %s", name, error)
            return []

    def own_lists(self, lists: DataFrame) -> Result:
        """Another job's ``(*keys, rank)``. Whoever has no list there gets the popular items."""
        start = time.perf_counter()
        with self.holdout.trial():
            blocks = self._beside_test(lists)
            served = sum(blocks.map(baselines.count_given))
            if not served:
                raise DataError(
                    "evaluate.lists has no list of known items for anyone who is tested. Check "
                    "that it spells ids as the interactions do."
                )
            scores = self._given(blocks)
        return Result(OWN, scores, 0, time.perf_counter() - start, figures={"served": served})

    def _same_for_all(self, name: str) -> Result:
        holdout, data, start = self.holdout, self.holdout.data, time.perf_counter()
        merit = holdout.likes[-1] if name == "popularity" else baselines.item_means(data)
        fitted = time.perf_counter()
        if self.own_items:
            on_scale = name == "item_mean" and data.layout.values == "rating"
            scores = holdout.own_items(baselines.scored_by(data, merit), on_scale)
        else:
            scores = holdout.catalogue(baselines.ordered_by(data, merit, self.recommend))
        seconds = fitted - start + holdout.seconds, time.perf_counter() - fitted
        return Result(name.replace("_", " "), scores, *seconds, size=4 * len(merit))

    def _als(self) -> Result:
        """The best of its settings on the test rows, which can only flatter it."""
        holdout, layout = self.holdout, self.holdout.data.layout
        every = holdout.training
        goal = every.where(is_goal(layout))
        if self.own_items:
            return self._fitted_als(self.evaluate.als, goal)

        def ndcg(result: Result) -> float:
            return result.scores.everyone["ndcg"]

        tried = [self._fitted_als(settings, goal) for settings in self.evaluate.als.trials]
        if set(layout.goal or layout.events) < set(layout.events):
            best = ALSSettings(**max(tried, key=ndcg).settings)
            found = self._fitted_als(best, every)
            tried.append(replace(found, settings=found.settings | {"events": "all"}))
        return replace(max(tried, key=ndcg), figures={"trials": len(tried)})

    def _fitted_als(self, settings: ALSSettings, training: DataFrame) -> Result:
        holdout, layout, start = self.holdout, self.holdout.data.layout, time.perf_counter()
        rows, counts = als.merged(training, layout), layout.values == "count"
        explicit = self.own_items and not counts
        model = als.Baseline(rows, settings, counts, None if explicit else holdout.positive_above)
        fitted = time.perf_counter()
        if self.own_items:
            asked = holdout.test.select(USER, ITEM).distinct()
            unknown = rows.agg(F.mean(VALUE)).collect()[0][0] if explicit else 0.0
            given = asked.join(model.predict(asked), [USER, ITEM], "left").select(
                USER, ITEM, F.coalesce("prediction", F.lit(unknown)).alias(VALUE)
            )
            scores = holdout.own_items(baselines.given_scores, explicit, holdout.beside_test(given))
        else:
            lists = model.top_k(holdout.k, holdout.test, self.recommend.exclude_seen)
            scores = self._given(self._beside_test(lists))
        size = 4 * settings.rank * sum(int(np.count_nonzero(likes)) for likes in holdout.likes)
        seconds = fitted - start, time.perf_counter() - fitted
        return Result(ALS, scores, *seconds, size=size, settings=settings.model_dump())

    def _counts(self) -> Iterator[Result]:
        holdout, layout = self.holdout, self.holdout.data.layout
        titles = dict(zip(layout.keys, layout.names, strict=True))
        options = holdout.k, self.recommend.exclude_seen, holdout.positive_above
        count = partial(tensor_baselines.by_counts, holdout.training, holdout.test, layout.keys)
        for counted in filter(None, tensor_baselines.source_sets(layout.keys)):
            start = time.perf_counter()
            scores = self._given(self._beside_test(count(counted, *options)))
            label = "counts by " + " and ".join(titles[key] for key in counted)
            yield Result(label, scores, 0, time.perf_counter() - start)

    def _beside_test(self, lists: DataFrame) -> Blocks[Block]:
        rank = F.col("rank").cast("double").alias(VALUE)
        return self.holdout.beside_test(lists.select(*self.holdout.data.layout.keys, rank))

    def _given(self, blocks: Blocks[Block]) -> Scores:
        holdout = self.holdout
        popular = baselines.ordered_by(holdout.data, holdout.likes[-1], self.recommend)
        return holdout.catalogue(partial(baselines.given_lists, holdout.k, popular), blocks)

    def _distinct_codes(self, model: Model) -> dict[str, tuple[int, int]]:
        """For each id column, the distinct codes of the entities with a like, and their number."""
        layout, found = model.layout, {}
        for key, name, likes in zip(layout.keys, layout.names, self.holdout.likes, strict=True):
            codes = model.parameters.entities[key, CODES].take(np.flatnonzero(likes))
            found[name] = len(np.unique(codes.view(f"V{codes[0].nbytes}"))), len(codes)
        return found


def _size(model: Model, rerank: bool) -> int:
    arrays, settings = model.parameters.entities, model.settings
    entities = sum(len(rows) for (_, name), rows in arrays.items() if name == CODES)
    needed = {FACTORS, CHOICES, VOTES} if rerank else set()
    if isinstance(settings, LHTDSettings) and (rerank or settings.mu):
        needed.add(RELAXED)  # which holds the operators too
    floats = sum(rows.nbytes for (_, name), rows in arrays.items() if name in needed)
    if rerank:
        floats += sum(array.nbytes for array in model.parameters.shared.values())
    return entities * -(-settings.bits // 8) + floats
