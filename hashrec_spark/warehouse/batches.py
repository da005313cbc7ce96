"""The ``interactions`` and ``trust`` tables.

Writing integers as text doubles the time of a write, so an integer id goes to a column of its own,
``user_int`` beside ``user``. Each batch fills one of the two.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hashrec_spark.engine.sources import Source
from hashrec_spark.io.table import Table
from hashrec_spark.layout import TIME
from hashrec_spark.warehouse.records import Batch

INTEGER = "_int"


def write_batch(table: Table, batch_id: str, rows: DataFrame) -> tuple[str, ...]:
    """Store rows as ``layout`` describes them, and return the columns that they fill."""
    columns = tuple(
        name + INTEGER if kind == "bigint" and name != TIME else name for name, kind in rows.dtypes
    )
    table.add_version(batch_id, rows.toDF(*columns))
    return columns


def read_batches(table: Table, batches: Sequence[Batch]) -> DataFrame:
    """The rows of several batches. An id column is ``bigint`` only if it is so in all of them."""
    everywhere = set.intersection(*(set(batch.columns) for batch in batches))

    def part(columns: tuple[str, ...], ids: list[str]) -> DataFrame:
        mixed = {name for name in columns if name.endswith(INTEGER)} - everywhere
        chosen = [F.col(name).cast("string") if name in mixed else F.col(name) for name in columns]
        return table.read_versions(ids).select(*chosen).toDF(*_names(columns).values())

    parts = (part(columns, ids) for columns, ids in _by_columns(batches).items())
    return reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), parts)


def sources_of(table: Table, batches: Sequence[Batch]) -> list[Source]:
    """The same rows for the engine, which needs no one type for an id."""
    return [table.source(ids, _names(columns)) for columns, ids in _by_columns(batches).items()]


def _by_columns(batches: Sequence[Batch]) -> dict[tuple[str, ...], list[str]]:
    found: dict[tuple[str, ...], list[str]] = {}
    for batch in batches:
        found.setdefault(batch.columns, []).append(batch.id)
    return found


def _names(columns: Sequence[str]) -> dict[str, str]:
    return {name: name.removesuffix(INTEGER) for name in columns}
