"""Train and judge the model and each baseline, on one split."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hashrec_spark.errors import TrainingError
from hashrec_spark.evaluation import als, baselines, tensor_baselines
from hashrec_spark.evaluation.holdout import Holdout
from hashrec_spark.evaluation.protocols import TEST, Scores
from hashrec_spark.evaluation.settings import Baseline, EvaluateSettings
from hashrec_spark.families.base import CODES, Fitted, Parameters
from hashrec_spark.families.dtmf.sides import FACTORS
from hashrec_spark.families.lhtd.counts import CHOICES, VOTES
from hashrec_spark.families.lhtd.rows import columns
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.families.lhtd.trainer import RELAXED
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.layout import ITEM, USER, VALUE
from hashrec_spark.lists.pairs import PairScorer
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.progress import log
from hashrec_spark.research import baselines as published

MODEL, HAMMING = "hashrec", "hashrec, Hamming alone"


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


@dataclass(frozen=True)
class Comparison:
    holdout: Holdout
    recommend: RecommendSettings
    evaluate: EvaluateSettings

    @property
    def own_items(self) -> bool:
        return self.evaluate.protocol == "own_items"

    def judge(self, model: Parameters, trained: ModelSettings, rerank: bool) -> Scores:
        holdout, layout = self.holdout, self.holdout.data.layout
        if self.own_items:
            pairs = PairScorer(layout, model, trained, rerank)
            on_scale = trained.objective == "paper" and layout.values == "rating"
            return holdout.own_items(lambda block: pairs(columns(block, TEST)), on_scale)
        options = self.recommend.model_copy(update={"rerank": rerank})
        return holdout.catalogue(holdout.lister(model, trained, options))

    def models(self, settings: ModelSettings, readings: dict[str, bool]) -> list[Result]:
        """Train once. ``readings`` names each way of scoring, and says whether it re-ranks."""
        results = []
        with self.holdout.trial():
            start = time.perf_counter()
            fitted = self.holdout.fit(settings)
            fit = time.perf_counter() - start + self.holdout.seconds
            figures = fitted.figures | {"codes": self._distinct_codes(fitted)}
            for name, rerank in readings.items():
                start = time.perf_counter()
                scores = self.judge(fitted.parameters, settings, rerank)
                seconds, size = time.perf_counter() - start, _size(fitted, settings, rerank)
                described = settings.bits, size, settings.model_dump(), figures
                results.append(Result(name, scores, fit, seconds, *described))
        return results

    def baseline(self, name: Baseline, model: ModelSettings) -> list[Result]:
        """The papers' baselines take their code length from ``model``."""
        tensor = len(self.holdout.data.layout.keys) > 2
        try:
            with self.holdout.trial():
                if name == "als":
                    return [self._als()]
                if name == "counts":
                    return list(self._counts())
                if name in ("popularity", "item_mean"):
                    return [self._same_for_all(name)]
                if name == "bccf" and tensor:
                    return list(self._flattened(model))
                label, settings, rerank = published.baseline(name, model)
                return self.models(settings, {label: rerank})
        except TrainingError as error:
            log.warning("The baseline %s is left out. %s", name, error)
            return []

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
        holdout, layout, start = self.holdout, self.holdout.data.layout, time.perf_counter()
        settings, counts = self.evaluate.als, layout.values == "count"
        rows = als.merged(holdout.training, layout)
        explicit = self.own_items and not counts
        model = als.Baseline(rows, settings, counts, None if explicit else holdout.positive_above)
        fitted = time.perf_counter()
        if self.own_items:
            pairs = holdout.test.select(USER, ITEM).distinct()
            unknown = rows.agg(F.mean(VALUE)).collect()[0][0] if explicit else 0.0
            given = pairs.join(model.predict(pairs), [USER, ITEM], "left").select(
                USER, ITEM, F.coalesce("prediction", F.lit(unknown)).alias(VALUE)
            )
            scores = holdout.own_items(baselines.given_scores, explicit, holdout.beside_test(given))
        else:
            scores = self._lists(model.top_k(holdout.k, holdout.test, self.recommend.exclude_seen))
        size = 4 * settings.rank * sum(int(np.count_nonzero(likes)) for likes in holdout.likes)
        seconds = fitted - start, time.perf_counter() - fitted
        return Result("MLlib ALS", scores, *seconds, size=size, settings=settings.model_dump())

    def _counts(self) -> Iterator[Result]:
        holdout, layout = self.holdout, self.holdout.data.layout
        titles = dict(zip(layout.keys, layout.names, strict=True))
        options = holdout.k, self.recommend.exclude_seen, holdout.positive_above
        count = partial(tensor_baselines.by_counts, holdout.training, holdout.test, layout.keys)
        for counted in filter(None, tensor_baselines.source_sets(layout.keys)):
            start = time.perf_counter()
            scores = self._lists(count(counted, *options))
            label = "counts by " + " and ".join(titles[key] for key in counted)
            yield Result(label, scores, 0, time.perf_counter() - start)

    def _flattened(self, model: ModelSettings) -> Iterator[Result]:
        *sources, target = self.holdout.data.layout.names
        for column, source in enumerate(sources):
            start = time.perf_counter()
            lister = published.flattened(self.holdout, column, model, self.recommend)
            fitted = time.perf_counter()
            scores = self.holdout.catalogue(lister)
            seconds = fitted - start, time.perf_counter() - fitted
            yield Result(f"BCCF on {source} by {target}", scores, *seconds, model.bits)

    def _lists(self, lists: DataFrame) -> Scores:
        holdout, rank = self.holdout, F.col("rank").cast("double").alias(VALUE)
        blocks = holdout.beside_test(lists.select(*holdout.data.layout.keys, rank))
        return holdout.catalogue(partial(baselines.given_lists, holdout.k), blocks)

    def _distinct_codes(self, fitted: Fitted) -> dict[str, tuple[int, int]]:
        """For each kind of entity, the distinct codes of those with a like, and their number."""
        layout, found = self.holdout.data.layout, {}
        for key, name, likes in zip(layout.keys, layout.names, self.holdout.likes, strict=True):
            codes = fitted.parameters.entities[key, CODES].take(np.flatnonzero(likes))
            found[name] = len(np.unique(codes.view(f"V{codes[0].nbytes}"))), len(codes)
        return found


def _size(fitted: Fitted, settings: ModelSettings, rerank: bool) -> int:
    arrays = fitted.parameters.entities
    entities = sum(len(rows) for (_, name), rows in arrays.items() if name == CODES)
    needed = {FACTORS, CHOICES, VOTES} if rerank else set()
    if isinstance(settings, LHTDSettings) and (rerank or settings.mu):
        needed.add(RELAXED)  # which holds the operators too
    floats = sum(rows.nbytes for (_, name), rows in arrays.items() if name in needed)
    return entities * -(-settings.bits // 8) + floats
