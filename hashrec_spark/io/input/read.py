"""Read and check inputs without a warehouse."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.io.input import values
from hashrec_spark.io.input.checks import Checked, EmptyInput, check
from hashrec_spark.io.input.columns import Roles
from hashrec_spark.io.input.parse import Request
from hashrec_spark.io.input.plan import Plan, make_plan, own_plan
from hashrec_spark.io.input.prepare import both_ways, prepare
from hashrec_spark.io.input.settings import InputSettings
from hashrec_spark.io.input.sources import TableSource, open_source
from hashrec_spark.layout import Layout, key_columns
from hashrec_spark.locations import quote
from hashrec_spark.progress import log

NO_INPUT = "There is nothing to ingest. Give --interactions, or --dataset and --path."


class Input(NamedTuple):
    """Valid rows in the columns of ``layout``, with repeats as they came."""

    interactions: DataFrame
    trust: DataFrame | None
    layout: Layout


def read_input(spark: SparkSession, settings: InputSettings) -> Input:
    return _read(make_plan(spark, settings), settings)


def check_frames(
    interactions: DataFrame, trust: DataFrame | None, settings: InputSettings
) -> Input:
    """The same for DataFrames, whose columns are found as a table's are."""
    links = None if trust is None else TableSource("The trust DataFrame", trust, {})
    genres = open_source(interactions.sparkSession, settings.genres) if settings.genres else None
    rows = TableSource("The DataFrame", interactions, {})
    return _read(own_plan(settings, rows, links, genres), settings)


def read_ids(
    spark: SparkSession,
    location: str,
    names: Sequence[str],
    settings: InputSettings | None = None,
    keys: Sequence[str] | None = None,
) -> DataFrame:
    """The id columns ``names`` of a side file or table, as text, called ``keys`` if given.

    ``settings`` lends its encoding, and the mapped column names that this input has too. No row
    may be rejected: one lost from a deny-list would let its item through.
    """
    settings = settings or InputSettings()
    given = InputSettings(encoding=settings.encoding, quoted=settings.quoted, max_rejected=0)
    own = tuple(f"id_{i}" for i in range(len(names)))
    source = open_source(spark, location)
    mapped = {n: c for n, c in settings.columns.items() if n in names and isinstance(c, str)}
    try:
        rows = check(Request(source, Roles(tuple(names), hints=mapped), given, own)).rows
    except EmptyInput:
        rows = spark.range(0).select(*(F.lit(None).alias(key) for key in own))
    return rows.select(*(F.col(quote(key)).cast("string") for key in own)).toDF(*(keys or names))


def make_layout(
    settings: InputSettings, plan: Plan, id_types: Sequence[str], figures: values.Figures
) -> Layout:
    if settings.values != "auto":
        meaning, why = settings.values, "input.values says so"
    elif plan.values:
        meaning, why = plan.values, "the data set is published so"
    else:
        meaning, why = values.meaning(figures)
        why += "; input.values overrides this"
    log.info("Values are read as %ss: %s", meaning, why)
    return Layout(names=settings.names, id_types=tuple(id_types), values=meaning)


def id_types_of(checked: Checked, request: Request, settings: InputSettings) -> list[str]:
    """A genre, which the interactions do not hold, is text."""
    found = dict(zip(request.keys, checked.id_types, strict=True))
    return [found.get(key, "string") for key in key_columns(len(settings.names))]


def prepared(checked: Checked, plan: Plan, settings: InputSettings) -> tuple[DataFrame, int]:
    """The rows after preparation, and how many they are."""
    genres = check(plan.genres).rows if plan.genres else None
    rows = prepare(checked.rows, settings, genres)
    if not (count := rows.count()):
        raise DataError("No rows are left after input.genres, input.commonest and input.core.")
    return rows, count


def _read(plan: Plan, settings: InputSettings) -> Input:
    if plan.interactions is None:
        raise ConfigError(NO_INPUT)
    checked = check(plan.interactions)
    rows = prepared(checked, plan, settings)[0] if plan.prepares(settings) else checked.rows
    trust = check(plan.trust).rows if plan.trust else None
    if trust is not None and plan.mutual:
        trust = both_ways(trust)
    id_types = id_types_of(checked, plan.interactions, settings)
    return Input(rows, trust, make_layout(settings, plan, id_types, checked.figures))
