"""How an ingest's rows are stored, and read back.

Writing integers as text doubles the time of a write, so an integer id goes to a column of its own,
``user_int`` beside ``user``. Each batch fills one of the two.

The columns of an item or profile table change from one ingest to the next, which a Delta table's
cannot. So they are stored as one JSON ``attributes`` beside the id, and the batch has their schema.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType

from hashrec_spark.engine.sources import Source
from hashrec_spark.io.input.parse import ATTRIBUTES
from hashrec_spark.io.input.read import Input, goal_rows
from hashrec_spark.io.input.settings import ITEMS, PROFILES
from hashrec_spark.io.table import Table
from hashrec_spark.layout import BASKET, TIME
from hashrec_spark.warehouse.snapshots import Batch, Ingest
from hashrec_spark.warehouse.warehouse import Warehouse

INTEGER = "_int"
SIGN = "sign"
_JSON = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}


def as_stored(kind: str, rows: DataFrame) -> DataFrame:
    """Rows as ``layout`` describes them, in the columns of the table ``kind``."""
    if kind in (ITEMS, PROFILES):
        key, *others = rows.columns
        places = [f"c{i}" for i in range(len(others))]
        packed = F.to_json(F.struct(*places), _JSON) if others else F.lit("{}")
        return rows.toDF(key, *places).select(F.col(key).cast("string"), packed.alias(ATTRIBUTES))
    ids = {name for name, type_ in rows.dtypes if type_ == "bigint"} - {TIME, BASKET}
    return rows.toDF(*(name + INTEGER if name in ids else name for name in rows.columns))


def read_ingest(warehouse: Warehouse, ingest: Ingest) -> Input:
    return Input.of(ingest.layout, partial(read_table, warehouse, ingest))


def read_table(
    warehouse: Warehouse, ingest: Ingest, kind: str, only: DataFrame | None = None
) -> DataFrame | None:
    """The field ``kind`` of the ingest's ``Input``.

    With ``only``, a column of ids that is small enough to broadcast, just the rows whose first id
    is among them. That takes one scan in the JVM, and no shuffle of the other rows.
    """
    if not (batches := getattr(ingest, kind)):
        return None
    rows = read_batches(warehouse.table(kind), batches, only)
    if kind == "guests":
        return goal_rows(rows, ingest.layout)
    if kind not in (ITEMS, PROFILES):
        return rows
    key, *others = schema = StructType.fromJson(batches[0].fields)
    columns = [F.col(key.name).cast(key.dataType)]
    if others:
        places = StructType([StructField(f"c{i}", own.dataType) for i, own in enumerate(others)])
        rows = rows.withColumn(ATTRIBUTES, F.from_json(ATTRIBUTES, places, _JSON))
        columns.append(F.col(f"{ATTRIBUTES}.*"))
    return rows.select(*columns).toDF(*schema.names)


def read_batches(
    table: Table, batches: Sequence[Batch], only: DataFrame | None = None
) -> DataFrame:
    """The rows of several batches. An id column is ``bigint`` only if it is so in all of them."""
    signed = signed_rows(table, batches)
    if only is not None:
        signed = _of_ids(signed, only)
    if not any(batch.removes for batch in batches):
        return signed.drop(SIGN)
    added, removed = (signed.where(F.col(SIGN) == sign).drop(SIGN) for sign in (1, -1))
    # Only the rows of those who have lost some are shuffled.
    losers = removed.select(removed.columns[0]).distinct()
    return _of_ids(added, losers, "anti").union(_of_ids(added, losers).exceptAll(removed))


def signed_rows(table: Table, batches: Sequence[Batch]) -> DataFrame:
    """Every stored row of the batches, with a last column ``SIGN`` that is -1 where it removes."""
    everywhere = set.intersection(*(set(batch.columns) for batch in batches))

    def part(columns: tuple[str, ...], ids: list[str], sign: int) -> DataFrame:
        mixed = {name for name in columns if name.endswith(INTEGER)} - everywhere
        chosen = [F.col(name).cast("string") if name in mixed else F.col(name) for name in columns]
        rows = table.read_versions(ids).select(*chosen, F.lit(sign))
        return rows.toDF(*_names(columns).values(), SIGN)

    parts = (
        part(columns, ids, sign)
        for sign in (1, -1)
        for columns, ids in _by_columns([own for own in batches if own.sign == sign]).items()
    )
    rows = reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), parts)
    return rows.select(*(name for name in rows.columns if name != SIGN), SIGN)


def sources_of(table: Table, batches: Sequence[Batch]) -> list[Source]:
    """The same rows as ``read_batches`` for the engine, which needs no one type for an id."""
    if any(batch.removes for batch in batches):
        return [read_batches(table, batches)]
    return [table.source(ids, _names(columns)) for columns, ids in _by_columns(batches).items()]


def _of_ids(rows: DataFrame, ids: DataFrame, how: str = "semi") -> DataFrame:
    """Join the first column to ids of any type. The few are converted, and never the many."""
    key, kind = rows.dtypes[0]
    wanted = ids.toDF("wanted").select(F.col("wanted").cast("string"))
    if kind == "bigint":  # 007 is not 7
        exact = wanted.where("cast(try_cast(wanted AS bigint) AS string) = wanted")
        wanted = exact.selectExpr("try_cast(wanted AS bigint) AS wanted")
    return rows.join(F.broadcast(wanted), F.col(key) == F.col("wanted"), how)


def _by_columns(batches: Sequence[Batch]) -> dict[tuple[str, ...], list[str]]:
    found: dict[tuple[str, ...], list[str]] = {}
    for batch in batches:
        found.setdefault(batch.columns, []).append(batch.id)
    return found


def _names(columns: Sequence[str]) -> dict[str, str]:
    return {name: name.removesuffix(INTEGER) for name in columns}
