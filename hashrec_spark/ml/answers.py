"""A model's lists, predictions, codes and factors as lazy DataFrames."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import pandas_udf

from hashrec_spark.arrays import Array, from_half
from hashrec_spark.engine.packing import Span, spans
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.engine.spaces import Relation
from hashrec_spark.errors import ConfigError
from hashrec_spark.families.base import CODES
from hashrec_spark.families.choice import family_of
from hashrec_spark.families.dtmf.sides import FACTORS
from hashrec_spark.families.stored import as_bytes
from hashrec_spark.lists import pairs
from hashrec_spark.lists.filters import QUERIES, axes
from hashrec_spark.lists.lists import Ranked
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.locations import quote
from hashrec_spark.ml.learned import Learned


def lists(
    model: Learned,
    settings: RecommendSettings,
    asked: DataFrame | None,
    sources: Sequence[str],
    target: str,
) -> DataFrame:
    """Each task builds whole arrays, so no shuffle follows the scan."""
    layout = model.data.layout
    query, listed = axes(layout, settings.mode)
    if asked is not None and len(query) > 1:
        model, asked = model.with_queries(asked), None
    with model.working():
        data = model.data
        if asked is not None:
            data = data.marking({QUERIES: Relation(asked, (layout.keys[query[0]],))})
        scorer = family_of(layout).scorer(data, model.parameters, model.settings, settings)
    ids = [model.data.spaces[name].ids for name in scorer.spaces]
    keys = [f"id_{i}" for i in range(len(query))]
    schema = [f"{key} string" for key in keys] + ["best array<struct<id: string, rating: float>>"]
    rows = scorer.blocks.frame(partial(_as_arrays, scorer.rank, keys, ids), ", ".join(schema))
    typed = zip(keys, query, sources, strict=True)
    entries = f"array<struct<{quote(target)}: {layout.id_types[listed]}, rating: float>>"
    return rows.select(
        *(F.col(key).cast(layout.id_types[column]).alias(name) for key, column, name in typed),
        F.col("best").cast(entries).alias("recommendations"),
    )


def predictor(model: Learned, rerank: bool) -> Callable[..., Column]:
    """A function of the id columns, as text. It gives null where the model lacks one of them."""
    spaces = [model.data.spaces[key] for key in model.data.layout.keys]
    layout, parameters, trained = model.data.layout, model.parameters, model.settings

    def predict(*columns: pd.Series) -> pd.Series:
        ids = (pa.array(column.fillna(""), pa.large_string()) for column in columns)  # never an id
        indexes = np.stack([space.find(own) for space, own in zip(spaces, ids, strict=True)])
        scores = np.full(indexes.shape[1], np.nan, np.float32)
        rows = np.flatnonzero((indexes >= 0).all(axis=0))
        rows = rows[pairs.known(layout, parameters, list(indexes[:, rows]))]
        scores[rows] = pairs.predict(layout, parameters, trained, rerank, list(indexes[:, rows]))
        return pd.Series(scores)

    return pandas_udf(predict, "float")  # type: ignore[call-overload, no-any-return]


def codes(model: Learned, column: int) -> DataFrame:
    rows = _entities(model, column, CODES, as_bytes, "code binary")
    return rows.withColumn("code", F.col("code").substr(1, -(-model.settings.bits // 8)))


def factors(model: Learned, column: int) -> DataFrame:
    return _entities(model, column, FACTORS, _as_floats, "features array<float>")


def _as_arrays(
    rank: Callable[[Any], Iterable[Ranked]], keys: list[str], ids: list[Sharded], block: Any
) -> Iterator[pa.RecordBatch]:
    for ranked in rank(block):
        listed = ranked.targets >= 0
        indexes = [*ranked.queries, ranked.targets[listed]]
        *queries, targets = (
            own.take(at).cast(pa.string()) for own, at in zip(ids, indexes, strict=True)
        )
        entries = pa.StructArray.from_arrays([targets, ranked.scores[listed]], ["id", "rating"])
        offsets = np.concatenate(([0], np.cumsum(listed.sum(axis=1)))).astype(np.int32)
        yield pa.record_batch(
            [*queries, pa.ListArray.from_arrays(offsets, entries)], [*keys, "best"]
        )


def _entities(
    model: Learned, column: int, name: str, convert: Callable[[Array], pa.Array], field: str
) -> DataFrame:
    space = model.data.spaces[model.data.layout.keys[column]]
    if (array := model.parameters.entities.get((space.name, name))) is None:
        raise ConfigError(f"A model trained with relaxedIterations=0 has no {name}.")

    def rows(span: Span) -> Iterator[pa.RecordBatch]:
        ids = space.ids.slice(span.start, span.stop).cast(pa.string())
        values = convert(np.ascontiguousarray(array.slice(span.start, span.stop)))
        yield pa.record_batch([ids, values], ["id", field.split()[0]])

    with model.working() as engine:
        found = engine.spread(spans([space])).frame(rows, f"id string, {field}")
    return found.withColumn("id", F.col("id").cast(model.data.layout.id_types[column]))


def _as_floats(rows: Array) -> pa.Array:
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1]
    return pa.ListArray.from_arrays(offsets, from_half(rows).ravel())
