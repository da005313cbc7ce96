"""Split interactions by a hash of their ids, so that partitioning and row order change nothing."""

from __future__ import annotations

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from hashrec_spark.errors import DataError
from hashrec_spark.evaluation.settings import EvaluateSettings
from hashrec_spark.layout import TIME

_STEPS = 2**30
_TIMES = 100_000  # the sample whose quantile is the cut in time


def draw(keys: Sequence[str], seed: int) -> Column:
    """Uniform on [0, 1), and the same for every repeat of one interaction."""
    hashed = F.xxhash64(F.lit(seed).cast("long"), *(F.col(key).cast("string") for key in keys))
    return F.pmod(hashed, F.lit(_STEPS)) / _STEPS


def at_random(
    rows: DataFrame, keys: Sequence[str], test_share: float, seed: int
) -> tuple[DataFrame, DataFrame]:
    """Training rows and test rows."""
    held_out = draw(keys, seed) < test_share
    return rows.where(~held_out), rows.where(held_out)


def per_user(
    rows: DataFrame, keys: Sequence[str], test_share: float, seed: int
) -> tuple[DataFrame, DataFrame]:
    """That share of each user's (or query's) items, rounded at random. One always trains."""
    own = Window.partitionBy(*keys[:-1])
    place = F.dense_rank().over(own.orderBy(draw(keys, seed), F.col(keys[-1]).cast("string")))
    count = F.max("_place").over(own)
    taken = F.least(F.floor(count * test_share + draw(keys[:-1], seed)), count - 1)
    return _parted(rows.withColumn("_place", place), F.col("_place") <= taken)


def by_time(rows: DataFrame, keys: Sequence[str], test_share: float) -> tuple[DataFrame, DataFrame]:
    """What came after one moment. Later repeats of an earlier interaction go to neither side."""
    # Spark's approximate quantiles depend on the partitioning; a sample by hash does not.
    sample = _timed(rows).orderBy(draw([*keys, TIME], 0), TIME).limit(_TIMES).select(TIME)
    times = sorted(row[0] for row in sample.collect())
    moment = times[max(round(len(times) * (1 - test_share)) - 1, 0)]
    later = F.coalesce(F.col(TIME) > moment, F.lit(False))
    earlier = rows.where(~later)
    return earlier, rows.where(later).join(earlier, list(keys), "left_anti").select(rows.columns)


def last_out(rows: DataFrame, keys: Sequence[str], seed: int) -> tuple[DataFrame, DataFrame]:
    """The item that each user (or query) with two or more came to last. A draw breaks ties."""
    _timed(rows)
    own = Window.partitionBy(*keys[:-1])
    rows = rows.withColumn("_first", F.min(TIME).over(Window.partitionBy(*keys)))
    order = F.desc_nulls_last("_first"), draw(keys, seed), F.col(keys[-1]).cast("string")
    rows = rows.withColumn("_place", F.dense_rank().over(own.orderBy(*order)))
    last = (F.col("_place") == 1) & F.col("_first").isNotNull()
    return _parted(rows, last & (F.max("_place").over(own) > 1))


def split(
    rows: DataFrame, keys: Sequence[str], settings: EvaluateSettings, seed: int
) -> tuple[DataFrame, DataFrame]:
    if settings.split == "time":
        return by_time(rows, keys, settings.test_share)
    if settings.split == "last":
        return last_out(rows, keys, seed)
    method = at_random if settings.split == "random" else per_user
    return method(rows, keys, settings.test_share, seed)


def for_tuning(
    training: DataFrame, keys: Sequence[str], settings: EvaluateSettings
) -> tuple[DataFrame, DataFrame]:
    """Split the training rows again. The seed is negative, as no test split's is."""
    return split(training, keys, settings, ~settings.seed)


def _parted(rows: DataFrame, held_out: Column) -> tuple[DataFrame, DataFrame]:
    rows, marks = rows.withColumn("_held", held_out), ("_held", "_place", "_first")
    return rows.where(~F.col("_held")).drop(*marks), rows.where("_held").drop(*marks)


def _timed(rows: DataFrame) -> DataFrame:
    if TIME not in rows.columns or (timed := rows.where(F.col(TIME).isNotNull())).isEmpty():
        raise DataError(
            "This split needs times, and the interactions have none. Map a timestamp column in "
            "input.columns, or set evaluate.split to random or per_user."
        )
    return timed
