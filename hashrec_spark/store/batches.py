"""The ``interactions`` and ``trust`` tables.

Writing integers as text doubles the time of a write, so an integer id goes to a column of its own,
``user_int`` beside ``user``. Each batch fills one of the two.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hashrec_spark.layout import TIME
from hashrec_spark.store.records import Batch
from hashrec_spark.store.warehouse import VERSION, Table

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
    stored = table.read()
    everywhere = set.intersection(*(set(batch.columns) for batch in batches))
    by_columns: dict[tuple[str, ...], list[str]] = {}
    for batch in batches:
        by_columns.setdefault(batch.columns, []).append(batch.id)

    def part(columns: tuple[str, ...], ids: list[str]) -> DataFrame:
        mixed = {name for name in columns if name.endswith(INTEGER)} - everywhere
        chosen = [F.col(name).cast("string") if name in mixed else F.col(name) for name in columns]
        rows = stored.where(F.col(VERSION).isin(ids)).select(*chosen)
        return rows.toDF(*(name.removesuffix(INTEGER) for name in columns))

    parts = (part(columns, ids) for columns, ids in by_columns.items())
    return reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), parts)
