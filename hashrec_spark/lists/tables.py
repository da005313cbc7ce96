"""Spark's part in the rules: check them against the tables, and evaluate their expressions."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from hashrec_spark.engine.failures import cause_of
from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.layout import ITEM, USER
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.locations import quote

_SIMPLE = (T.StringType, T.NumericType, T.BooleanType, T.DateType, T.NullType)


def check(settings: RecommendSettings, items: DataFrame | None, profiles: DataFrame | None) -> None:
    """Refuse rules that the tables cannot answer. Only an SQL expression costs a Spark job."""
    rows, _ = selected(settings, items, profiles)
    trending_columns(settings, items, profiles)
    for name in settings.columns:
        column_of(_given(items, "items", "columns"), name, "columns")
    if rows is None or not (expressions := _expressions(settings)):
        return
    try:
        greatest = rows.agg(*(F.max(name).alias(name) for name in expressions)).collect()[0]
    except (PySparkException, Py4JJavaError) as error:
        keys = ", ".join(f"recommend.{key}" for key, _ in expressions.values())
        raise DataError(f"{keys} failed on a row of the item table: {_cause(error)}") from None
    if settings.where and not greatest["eligible"]:
        raise DataError(f"No row of the item table meets recommend.where: {settings.where}")


def selected(
    settings: RecommendSettings, items: DataFrame | None, profiles: DataFrame | None
) -> tuple[DataFrame | None, DataFrame | None]:
    """What ``lists.rules.from_tables`` reads of each table. This runs no job."""
    if not settings.rules:
        return None, None
    rows = of_items(settings, items)
    if not settings.match:
        return rows, None
    profiles = _given(profiles, "profiles", "match")
    return rows, _with_id(profiles, _values(profiles, settings.match, "match", "match"))


def of_items(settings: RecommendSettings, items: DataFrame | None) -> DataFrame:
    """``id`` as text, and each item's value under each rule. There must be one."""
    items = _given(items, "items", settings.rules[0])
    columns = [_evaluated(items, name, *rule) for name, rule in _expressions(settings).items()]
    columns += _values(items, settings.max_per, "max_per", "cap")
    columns += _values(items, [settings.group] if settings.group else [], "group", "group")
    return _with_id(items, columns + _values(items, settings.match.values(), "match", "match"))


def trending_columns(
    settings: RecommendSettings, items: DataFrame | None, profiles: DataFrame | None
) -> dict[str, dict[str, DataFrame]]:
    """For ``user`` and ``item``, each entry of ``trending_by`` with its column. Runs no job."""
    given = {key: own for key, own in ((USER, profiles), (ITEM, items)) if own is not None}
    columns = {key: table.schema.names[1:] for key, table in given.items()}
    found: dict[str, dict[str, DataFrame]] = {USER: {}, ITEM: {}}
    for name in dict.fromkeys(settings.trending_by):
        meant = {
            key: column
            for key, own in columns.items()
            for column in sorted(own, key=name.endswith)  # the exact spelling wins
            if name.casefold() in (column.casefold(), f"{key}.{column}".casefold())
        }
        if len(meant) > 1:
            raise ConfigError(
                f"recommend.trending_by names `{name}`, which both the profiles and the items "
                f"have. Write `{USER}.{name}` or `{ITEM}.{name}`."
            )
        if not meant:
            raise ConfigError(
                f"recommend.trending_by names `{name}`, which is no column of --profiles or "
                f"--items. They have: {', '.join(chain(*columns.values())) or 'none'}."
            )
        key, column = meant.popitem()
        found[key][name] = with_values(given[key], column, "trending_by")
    return found


def with_values(table: DataFrame, name: str, key: str) -> DataFrame:
    """``id`` as text, and one column that the setting ``key`` names."""
    return _with_id(table, _values(table, [name], key, "value"))


def column_of(table: DataFrame, name: str, key: str) -> T.StructField:
    """As in Spark SQL, a name's case matters only where two columns differ in nothing else."""
    fields = table.schema.fields
    alike = [field for field in fields if field.name.casefold() == name.casefold()]
    if not alike:
        kind = "profile" if fields[0].name == "user" else "item"
        raise ConfigError(
            f"recommend.{key} names `{name}`, which the {kind} table lacks. Its columns are "
            f"{', '.join(table.columns)}."
        )
    return next((field for field in alike if field.name == name), alike[0])


def _given(table: DataFrame | None, name: str, key: str) -> DataFrame:
    if table is None:
        raise ConfigError(f"recommend.{key} needs a table of {name}: give --{name} (input.{name}).")
    return table


def _expressions(settings: RecommendSettings) -> dict[str, tuple[str, str]]:
    """By the name of its column, each expression's setting and text."""
    texts = {
        "eligible": ("where", settings.where),
        "boost": ("boost", settings.boost),
        "promoted": ("promote.where", settings.promote.where if settings.promote else None),
    }
    return {name: (key, text) for name, (key, text) in texts.items() if text}


def _evaluated(items: DataFrame, name: str, key: str, text: str) -> Column:
    try:
        found = _with_id(items, [F.expr(text)]).schema.fields[1:]
    except PySparkException as error:
        raise ConfigError(
            f"recommend.{key} = {text!r} does not fit the item table, whose columns are "
            f"{', '.join(items.columns)}. {_cause(error)}"
        ) from None
    wanted, words = (T.NumericType, "number") if name == "boost" else (T.BooleanType, "condition")
    if len(found) != 1 or not isinstance(found[0].dataType, wanted):
        kinds = ", ".join(field.dataType.simpleString() for field in found)
        raise ConfigError(f"recommend.{key} = {text!r} must be a {words}, and is of type {kinds}.")
    return (F.expr(text).cast("double") if name == "boost" else F.expr(text)).alias(name)


def _values(table: DataFrame, names: Iterable[str], key: str, prefix: str) -> list[Column]:
    columns = []
    for number, name in enumerate(names):
        field = column_of(table, name, key)
        kind = field.dataType
        if not isinstance(kind.elementType if isinstance(kind, T.ArrayType) else kind, _SIMPLE):
            raise ConfigError(
                f"recommend.{key} names `{name}`, which is of type {kind.simpleString()}. It must "
                "hold text, numbers, booleans or dates, or lists of them."
            )
        columns.append(F.col(quote(field.name)).alias(f"{prefix}_{number}"))
    return columns


def _with_id(table: DataFrame, columns: list[Column]) -> DataFrame:
    return table.select(F.col(quote(table.columns[0])).cast("string").alias("id"), *columns)


def _cause(error: Exception) -> str:
    return cause_of(error).split(" SQLSTATE")[0]
