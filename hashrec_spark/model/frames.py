"""A model's predictions, codes and factors as lazy DataFrames."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import pandas_udf

from hashrec_spark.arrays import Array, from_half
from hashrec_spark.engine.packing import Span, spans
from hashrec_spark.errors import ConfigError
from hashrec_spark.families.base import CODES, Parameters
from hashrec_spark.families.data import Data
from hashrec_spark.families.dtmf.sides import FACTORS
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.families.stored import as_bytes
from hashrec_spark.lists import pairs


def with_predictions(
    data: Data,
    parameters: Parameters,
    trained: ModelSettings,
    rerank: bool,
    rows: DataFrame,
    name: str,
    ids: Sequence[Column],
) -> DataFrame:
    """By a UDF or, where no task could have the whole model, by a join, as MLlib does."""
    spaces, layout = [data.spaces[key] for key in data.layout.keys], data.layout

    def predict(columns: Sequence[pa.Array]) -> Array:
        indexes = np.stack([space.find(own) for space, own in zip(spaces, columns, strict=True)])
        scores = np.full(indexes.shape[1], np.nan, np.float32)
        at = np.flatnonzero((indexes >= 0).all(axis=0))
        at = at[pairs.known(layout, parameters, list(indexes[:, at]))]
        scores[at] = pairs.predict(layout, parameters, trained, rerank, list(indexes[:, at]))
        return scores

    def of_series(*columns: pd.Series) -> pd.Series:
        texts = [pa.array(own.fillna(""), pa.large_string()) for own in columns]  # never an id
        return pd.Series(predict(texts))

    def of_table(table: pa.Table) -> Iterator[pa.RecordBatch]:
        texts = [own.combine_chunks() for own in table.columns]
        scores = predict([own.cast(pa.large_string()) for own in texts])
        yield pa.record_batch([*texts, pa.array(scores)], keys)

    keys = [f"hashrec_{uuid4().hex}" for _ in (*ids, name)]
    if data.engine.fits_a_udf(predict):
        return rows.withColumn(name, pandas_udf(of_series, "float")(*ids))  # type: ignore[call-overload]
    asked = rows.select(*ids).toDF("id", *keys[1:-1]).dropna().distinct()
    tables = data.engine.scan([(asked, lambda own: (pa.Table.from_batches([b]) for b in own))])
    tables.release()
    schema = ", ".join(f"{key} {'float' if key == keys[-1] else 'string'}" for key in keys)
    found = spaces[0].near(tables).frame(of_table, schema)
    keyed = rows.withColumns(dict(zip(keys, ids, strict=False)))
    return keyed.join(found, keys[:-1], "left").drop(*keys[:-1]).withColumnRenamed(keys[-1], name)


def codes(data: Data, parameters: Parameters, key: str, bits: int) -> DataFrame:
    rows = _entities(data, parameters, key, CODES, as_bytes, "code binary")
    return rows.withColumn("code", F.col("code").substr(1, -(-bits // 8)))


def factors(data: Data, parameters: Parameters, key: str) -> DataFrame:
    if (key, FACTORS) not in parameters.entities:
        raise ConfigError("A model that was trained with no relaxed iterations has no factors.")
    return _entities(data, parameters, key, FACTORS, _as_floats, "features array<float>")


def _entities(
    data: Data,
    parameters: Parameters,
    key: str,
    name: str,
    convert: Callable[[Array], pa.Array],
    field: str,
) -> DataFrame:
    space, array = data.spaces[key], parameters.entities[key, name]

    def rows(span: Span) -> Iterator[pa.RecordBatch]:
        ids = space.ids.slice(span.start, span.stop).cast(pa.string())
        values = convert(np.ascontiguousarray(array.slice(span.start, span.stop)))
        yield pa.record_batch([ids, values], ["id", field.split()[0]])

    found = data.engine.spread(spans([space])).frame(rows, f"id string, {field}")
    id_type = data.layout.id_types[data.layout.keys.index(key)]
    return found.withColumn("id", F.col("id").cast(id_type))


def _as_floats(rows: Array) -> pa.Array:
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1]
    return pa.ListArray.from_arrays(offsets, from_half(rows).ravel())
