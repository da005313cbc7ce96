"""Users who must not be kept. The ``forgotten`` table holds digests of their ids, never the ids."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import reduce
from typing import NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from hashrec_spark.engine.threads import thread_pool
from hashrec_spark.io.input.ids import plain
from hashrec_spark.io.table import Table, one_of
from hashrec_spark.layout import TRUSTEE, TRUSTER, Layout
from hashrec_spark.locations import quote
from hashrec_spark.warehouse.batches import INTEGER
from hashrec_spark.warehouse.vacuum import purge
from hashrec_spark.warehouse.warehouse import Warehouse

OTHER = "other_"
"""Starts the name of a stored list's second column of the same kind of id."""
_BY_KEY = ("interactions", "trust", "profiles", "rejects", "lists", "filters")
_BY_VALUE = {"entities": "space", "names": "column"}


def user_key(layout: Layout) -> str | None:
    """The key column that holds users: a matrix's first, or the tensor's column called user."""
    if len(layout.keys) == 2:
        return layout.keys[0]
    named = (
        k for k, n in zip(layout.keys, layout.names, strict=True) if n.lower().startswith("user")
    )
    return next(named, None)


class _Place(NamedTuple):
    """Where a table holds users: in the first of ``columns`` that is not null."""

    columns: list[str]
    where: str = "true"


class Forgotten:
    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse, self.table = warehouse, warehouse.table("forgotten")

    def add(self, ids: Collection[str]) -> None:
        rows = self.warehouse.spark.createDataFrame([(text,) for text in ids], "id string")
        self.table.append(rows.select(F.sha2("id", 256).alias("digest")).coalesce(1))

    def without(self, rows: DataFrame, layout: Layout) -> DataFrame:
        """An input's rows or rejects, less those that name a forgotten user."""
        if (digests := self.table.find()) is None:
            return rows
        columns = [c for c in (user_key(layout), TRUSTER, TRUSTEE) if c in rows.columns]
        for column in filter(None, columns):
            # Format version 1 kept only the digest of the spelling that `forget` was given.
            text = F.col(column).cast("string")
            pointed = F.when(text.rlike(r"^-?\d+$"), F.concat(text, F.lit(".0")))
            for spelling in (text, F.coalesce(pointed, plain(text))):
                rows = rows.join(digests, F.sha2(spelling, 256) == digests["digest"], "left_anti")
            # A rejected line whose user could not be read may be anyone's.
            if "text" in rows.columns and "reason" in rows.columns:
                rows = rows.withColumn("text", F.when(F.col(column).isNotNull(), F.col("text")))
        return rows

    def find(self, ids: Collection[str], keys: Collection[str]) -> list[tuple[str, str, int]]:
        """Each table that holds one of these plain ids, the id as it is spelled there, and how
        often. ``keys`` are the key columns that hold users."""
        found = [
            table.read()
            .where(place.where)
            .select(F.lit(kind).alias("kind"), _first(place.columns).alias("id"))
            for kind, table in self._tables().items()
            for place in _places(kind, table, keys)
        ]
        wanted = self.warehouse.spark.createDataFrame([(text,) for text in ids], "wanted string")
        rows = reduce(lambda a, b: a.union(b), found)
        rows = rows.join(F.broadcast(wanted), plain(F.col("id")) == F.col("wanted"), "left_semi")
        return [tuple(row) for row in rows.groupBy("kind", "id").count().collect()]

    def erase(self, keys: Collection[str]) -> None:
        """Remove the users from every version of every table, be it recorded yet or not."""

        def erase_from(kind: str, table: Table) -> None:
            places = list(_places(kind, table, keys))
            for place in places:
                table.delete_digests(self.table, *place)
            if kind == "rejects" and table.exists():
                held = {place.columns[0] for place in places}
                groups = [[key] for key in keys] + [[TRUSTER, TRUSTEE]]
                known = [
                    " AND ".join(f"{quote(column)} IS NOT NULL" for column in own)
                    for own in groups
                    if held >= set(own)
                ]
                table.blank("text", f"text IS NOT NULL AND NOT ({' OR '.join(known) or 'false'})")
            purge(table)

        tables = self._tables()
        with thread_pool(self.warehouse.spark) as pool:  # a merge is mostly planning, on one thread
            list(pool.map(erase_from, tables, tables.values()))

    def _tables(self) -> dict[str, Table]:
        return {kind: self.warehouse.table(kind) for kind in (*_BY_KEY, *_BY_VALUE)}


def _places(kind: str, table: Table, keys: Collection[str]) -> Iterator[_Place]:
    held = table.columns()
    if kind in _BY_VALUE:
        if held:
            yield _Place(["id"], one_of(_BY_VALUE[kind], keys))
        return
    for name in (*keys, *(OTHER + key for key in keys), TRUSTER, TRUSTEE):
        if columns := [column for column in (name, name + INTEGER) if column in held]:
            yield _Place(columns)


def _first(columns: list[str]) -> Column:
    return F.coalesce(*(F.col(column).cast("string") for column in columns))
