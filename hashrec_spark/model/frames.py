"""A model's predictions, codes and factors as lazy DataFrames."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import pandas_udf

from hashrec_spark.arrays import Array, from_half
from hashrec_spark.engine.packing import Span, spans
from hashrec_spark.errors import ConfigError
from hashrec_spark.families.base import CODES, LIKES, Parameters
from hashrec_spark.families.data import Data
from hashrec_spark.families.dtmf.sides import FACTORS
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.families.stored import as_bytes
from hashrec_spark.lists import pairs


def predictor(
    data: Data, parameters: Parameters, trained: ModelSettings, rerank: bool
) -> Callable[..., Column]:
    spaces = [data.spaces[key].everywhere(data.engine) for key in data.layout.keys]
    parameters = parameters.everywhere(data.engine, CODES, FACTORS, LIKES)
    layout = data.layout

    def predict(*columns: pd.Series) -> pd.Series:
        ids = (pa.array(column.fillna(""), pa.large_string()) for column in columns)  # never an id
        indexes = np.stack([space.find(own) for space, own in zip(spaces, ids, strict=True)])
        scores = np.full(indexes.shape[1], np.nan, np.float32)
        rows = np.flatnonzero((indexes >= 0).all(axis=0))
        rows = rows[pairs.known(layout, parameters, list(indexes[:, rows]))]
        scores[rows] = pairs.predict(layout, parameters, trained, rerank, list(indexes[:, rows]))
        return pd.Series(scores)

    return pandas_udf(predict, "float")  # type: ignore[call-overload, no-any-return]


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
