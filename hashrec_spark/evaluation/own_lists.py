"""Read the lists that a user's own job made."""

from __future__ import annotations

from functools import reduce

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from hashrec_spark.errors import DataError
from hashrec_spark.io.input import plan
from hashrec_spark.io.input.checks import check
from hashrec_spark.io.input.columns import Roles, fold
from hashrec_spark.io.input.parse import Request
from hashrec_spark.io.input.settings import RATING, InputSettings
from hashrec_spark.io.input.sources import Source, TableSource, open_source
from hashrec_spark.layout import VALUE, Layout

_RANK, _SCORES, _ARRAY = "rank", ("score", "rating", "prediction"), "recommendations"


def read(
    spark: SparkSession, location: str | DataFrame, layout: Layout, settings: InputSettings, k: int
) -> DataFrame:
    """``(*keys, rank)``, with the ranks 1 to ``k``, from rows or from MLlib's arrays."""
    source, (*sources, target) = open_source(spark, location), layout.keys
    given = InputSettings(encoding=settings.encoding, quoted=settings.quoted, max_rejected=0)
    hints = plan.hints(settings)
    header = source.parts(Roles(layout.names[:-1], hints=hints), given)[0].header
    named = {fold(name): name for name in header}
    if _ARRAY in named:
        source, named = _exploded(source, layout, hints, given), {_RANK: _RANK}
    if not (order := next((name for name in (_RANK, *_SCORES) if name in named), None)):
        raise DataError(
            f"{source.where} does not say in what order it lists items. It needs a header with "
            f"one of the columns {_RANK}, {', '.join(_SCORES)} or {_ARRAY}."
        )
    roles = Roles(layout.names, RATING, mapping={RATING: named[order]}, hints=hints)
    rows = check(Request(source, roles, given, layout.keys)).rows
    best = F.min(F.col(VALUE) if order == _RANK else -F.col(VALUE)).alias(VALUE)
    place = Window.partitionBy(*sources).orderBy(VALUE, F.xxhash64(F.col(target).cast("string")))
    ranked = rows.groupBy(*layout.keys).agg(best).withColumn(_RANK, F.row_number().over(place))
    return ranked.where(F.col(_RANK) <= k).drop(VALUE)


def _exploded(
    source: Source, layout: Layout, hints: dict[str, str], given: InputSettings
) -> Source:
    """An entry is an id, or a struct that begins with one."""
    roles, found = Roles((*layout.names[:-1], _ARRAY), hints=hints), []
    for part in source.parts(roles, given):
        *ids, array = (f"cell_{part.positions[role]}" for role in roles.ids)
        if not (kind := dict(part.rows.dtypes)[array]).startswith("array"):
            raise DataError(f"{part.where}: {_ARRAY} must be an array, in Parquet or a table.")
        rows = part.rows.select(*ids, F.posexplode(array))
        rows = rows.select(*ids, "pos", "col.*" if kind.startswith("array<struct") else "col")
        rows = rows.select(rows.columns[: len(ids) + 2])
        found.append(rows.toDF(*layout.names[:-1], _RANK, layout.names[-1]))
    return TableSource(source.where, reduce(DataFrame.union, found), {})
