"""Stored lists and codes in the user's own column names and id types."""

from __future__ import annotations

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from hashrec_spark.layout import LIST_COLUMNS, Layout
from hashrec_spark.lists.filters import axes
from hashrec_spark.lists.lists import BECAUSE, REASON
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.lists.tables import column_of
from hashrec_spark.locations import quote


def list_layout(layout: Layout, mode: str) -> Layout:
    """The names and types of the id columns of a set of lists."""
    query, target = axes(layout, mode)
    if mode == "trending":
        names, types = (
            ["segment", "value", layout.names[-1]],
            ("string",) * 2 + layout.id_types[-1:],
        )
        return Layout(names=tuple(names), id_types=types, values=layout.values)
    names = [layout.names[column] for column in (*query, target)]
    if query == (target,):
        names[-1] = f"{'other' if mode == 'bought_together' else 'similar'}_{names[-1]}"
    types = tuple(layout.id_types[column] for column in (*query, target))
    return Layout(names=tuple(names), id_types=types, values=layout.values)


def misfits(key: str, id_type: str) -> Column:
    """True for an id that its type cannot hold, such as a trust file's text id among integers."""
    return ~F.expr(f"try_cast(`{key}` AS {id_type})").cast("string").eqNullSafe(F.col(key))


def named(rows: DataFrame, layout: Layout, labels: Sequence[str] = ()) -> DataFrame:
    """``labels`` are the key columns that have a ``<key>_name`` beside them."""
    titles = dict(zip(layout.keys, layout.names, strict=True))
    ids = (F.col(k).cast(t).alias(titles[k]) for k, t in zip(titles, layout.id_types, strict=True))
    extra = (F.col(f"{key}_name").alias(f"{titles[key]}_name") for key in labels)
    why = []
    if REASON in rows.columns:
        why = [F.col(REASON), F.col(BECAUSE).cast(layout.id_types[-1])]
    return rows.select(*ids, *LIST_COLUMNS, *extra, *why)


def with_columns(
    rows: DataFrame, layout: Layout, settings: RecommendSettings, items: DataFrame | None
) -> DataFrame:
    """``named`` rows, with ``recommend.columns`` of the listed item or, for users, of the query."""
    if settings.mode == "bought_together":  # all its rows have one origin
        rows = rows.drop("origin")
    if not settings.columns or items is None or settings.mode == "similar_users":
        return rows
    wanted = dict.fromkeys(column_of(items, name, "columns").name for name in settings.columns)
    taken, key = {name.casefold() for name in rows.columns}, "hashrec item"
    # A column called `score` or `rank` must not take the place of ours.
    copied = [F.col(quote(n)).alias(f"item_{n}" if n.casefold() in taken else n) for n in wanted]
    own = items.select(F.col(quote(items.columns[0])).cast("string").alias(key), *copied)
    listed = F.col(quote(layout.names[0 if settings.mode == "users" else -1])).cast("string")
    return rows.join(own, listed == F.col(quote(key)), "left").drop(key)


def with_names(
    rows: DataFrame, names: DataFrame, spaces: dict[str, str]
) -> tuple[DataFrame, list[str]]:
    """Add ``<key>_name`` for each key column whose space has names; return those keys too."""
    present = {row[0] for row in names.select("column").distinct().collect()}
    labels = [key for key, space in spaces.items() if space in present]
    for key in labels:
        own = names.where(F.col("column") == spaces[key]).select("id", "name")
        rows = rows.join(own.toDF(key, f"{key}_name"), key, "left")
    return rows, labels


def as_arrays(rows: DataFrame, layout: Layout) -> DataFrame:
    """``named`` rows in MLlib's shape: a query, and ``recommendations`` of (target, rating)."""
    *sources, target = layout.names
    keys = [*sources, *(f"{name}_name" for name in sources if f"{name}_name" in rows.columns)]
    more = [name for name in rows.columns if name not in (*keys, target, *LIST_COLUMNS)]
    entry = F.struct(F.col(quote(target)), F.col("score").alias("rating"), *map(quote, more))
    gathered = F.sort_array(F.collect_list(F.struct("rank", entry.alias("entry"))))
    return rows.groupBy(*map(quote, keys)).agg(gathered["entry"].alias("recommendations"))
