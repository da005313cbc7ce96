"""The papers' own baselines, as settings of our kernels. docs/papers.md says how each differs."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.engine.spaces import Relation
from hashrec_spark.evaluation.baselines import ByQuery
from hashrec_spark.evaluation.holdout import Holdout
from hashrec_spark.evaluation.methods import Comparison, Result
from hashrec_spark.evaluation.protocols import TEST, Lister
from hashrec_spark.families.base import CODES, train
from hashrec_spark.families.data import prepare
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.families.lhtd.trainer import LHTDTrainer
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.kernels.topk import catalogue, nearest
from hashrec_spark.layout import ITEM, USER, VALUE, Layout
from hashrec_spark.lists.driver import asker
from hashrec_spark.lists.filters import listed_order
from hashrec_spark.lists.settings import RecommendSettings

_RELAXED_ONLY = {"iterations": 0, "bias_ridge": 0, "alpha": 0, "beta": 0, "gamma": 0}
# With the steps that suit LHTD, LCR-B would score about a third less.
_STEPS: dict[str, Any] = {"learning_rate": 0.3, "negatives": 4}
_BASELINES: dict[str, tuple[str, type[ModelSettings], dict[str, Any], bool]] = {
    "bccf": ("BCCF", DTMFSettings, {**_RELAXED_ONLY, "trust_weight": 0}, False),
    "dcf": ("DCF", DTMFSettings, {"relaxed_iterations": 0, "trust_weight": 0}, False),
    "trustmf": ("TrustMF", DTMFSettings, _RELAXED_ONLY, True),
    "lcr_b": ("LCR-B", LHTDSettings, {**_STEPS, "mu": 1, "theta1": 0, "theta2": 0}, False),
}


def run(comparison: Comparison, name: str, model: ModelSettings) -> list[Result]:
    """The baseline of that name, at the code length of ``model``."""
    if name == "bccf" and len(comparison.holdout.data.layout.keys) > 2:
        return list(_each_source(comparison, model))
    label, kind, own, by_factors = _BASELINES[name]
    return [comparison.model(label, kind(**_shared(model), **own), by_factors)]


def _each_source(comparison: Comparison, model: ModelSettings) -> Iterator[Result]:
    holdout = comparison.holdout
    *sources, target = holdout.data.layout.names
    for column, source in enumerate(sources):
        start = time.perf_counter()
        lister = _flattened(holdout, column, model, comparison.recommend)
        fitted = time.perf_counter()
        scores = holdout.catalogue(lister)
        seconds = fitted - start, time.perf_counter() - fitted
        yield Result(f"BCCF on {source} by {target}", scores, *seconds, model.bits)


def _flattened(
    holdout: Holdout, column: int, model: ModelSettings, settings: RecommendSettings
) -> Lister:
    """BCCF on the matrix of one source by the target, asked by that source alone.

    Such a matrix has no zeros of its own, so this is LHTD's objective, which samples them.
    """
    data = holdout.data
    keys = [data.layout.keys[column], data.layout.keys[-1]]
    # An index depends on the set of ids alone. With the test ids, these spaces equal the tensor's.
    tested = {TEST: Relation(holdout.test.select(keys), (USER, ITEM))}
    rows = holdout.training.select([*keys, VALUE])
    layout = Layout(values=data.layout.values)
    flat = prepare(data.engine, layout, rows, None, tested, items=holdout.items)
    trained = LHTDSettings(**_shared(model), **_STEPS, mu=0, theta1=0, theta2=0.001)
    arrays = train(LHTDTrainer(flat, trained)).parameters.entities
    order = Sharded.of(data.engine, [listed_order(data.spaces[keys[1]], holdout.likes[-1])])
    codes = arrays[USER, CODES], arrays[ITEM, CODES]
    choose = partial(_nearest, column, *codes, order, model.bits, settings.k)
    return ByQuery(choose, asker(data, settings), settings.k)


def _shared(model: ModelSettings) -> dict[str, Any]:
    return {"objective": "paper", **model.model_dump(include={"bits", "seed", "positive_above"})}


def _nearest(
    column: int,
    sources: Sharded,
    targets: Sharded,
    order: Sharded,
    bits: int,
    k: int,
    queries: Array,
    excluded: Csr,
) -> Array:
    items = catalogue(targets.whole(), bits, order.whole())
    return nearest(items, sources.take(queries[column]), k, excluded)[0]
