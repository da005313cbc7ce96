"""A Delta table, through Delta's Spark connector."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, TypeAlias

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import ArrayType

from hashrec_spark.engine.base import BlockRows
from hashrec_spark.engine.session import is_connect
from hashrec_spark.engine.sources import Source, selected
from hashrec_spark.errors import StoreError
from hashrec_spark.locations import quote

VERSION = "version"
APPLICATION = "hashrec"
"""Whose sequence numbers Delta keeps."""
NO_STATISTICS = {"delta.dataSkippingNumIndexedCols": "0"}
OURS = NO_STATISTICS | {"delta.enableDeletionVectors": "false"}
"""Of a warehouse's new table. Statistics would slow the write, and put ids into the log; a deletion
vector would leave a forgotten user in the file."""
FEED = NO_STATISTICS | {"delta.enableChangeDataFeed": "true"}
"""Of a table that others read. `forget` replaces it whole, so it may have deletion vectors."""
GONE = "hashrec_gone"
"""The column of a merge's rows that is true where a row is to be deleted."""
Writable: TypeAlias = "DataFrame | BlockRows | pa.Table"
_CONFLICTS = (
    "DELTA_CONCURRENT",
    "DELTA_PROTOCOL_CHANGED",
    "DELTA_METADATA_CHANGED",
    "TABLE_OR_VIEW_ALREADY_EXISTS",  # another run has just made the table that this one appends to
)
_ABSENT = {
    "PATH_NOT_FOUND",
    "TABLE_OR_VIEW_NOT_FOUND",
    "DELTA_PATH_DOES_NOT_EXIST",
    "DELTA_TABLE_NOT_FOUND",
    "DELTA_MISSING_DELTA_TABLE",
    "DELTA_SCHEMA_NOT_SET",
}


def literal(text: str) -> str:
    """An id or name of ours as a SQL value. Delta's parser drops bound parameters."""
    if not re.fullmatch(r"[\w-]*", text):
        raise StoreError(f"The warehouse holds {text!r}, which is no id that hashrec makes.")
    return f"'{text}'"


def one_of(column: str, texts: Collection[str]) -> str:
    return f"{quote(column)} IN ({', '.join(map(literal, sorted(texts)))})" if texts else "false"


def for_delta(rows: DataFrame) -> DataFrame:
    """Delta takes no blanks or punctuation of these kinds in a column's name."""
    return rows.toDF(*(re.sub(r"[ ,;{}()\n\t=]", "_", name) for name in rows.columns))


def digest_matches(text: str) -> str:
    return f"sha2({text}, 256) = other.digest"


def _with_plain_text(rows: DataFrame) -> DataFrame:
    """Connect names the collation of a function's text, in a type that only Spark 4 can read."""
    cells = {name: F.col(quote(name)) for name in rows.columns}
    cells |= {name: cells[name].cast("string") for name, kind in rows.dtypes if kind == "string"}
    return rows.select(*(cell.alias(name) for name, cell in cells.items()))


def _as_frame(spark: SparkSession, rows: pa.Table) -> DataFrame:
    """A few rows, as one value in the query, for which Spark needs no Python worker."""
    text = json.dumps(rows.to_pylist(), default=datetime.isoformat)
    parsed = F.from_json(F.lit(text), ArrayType(from_arrow_schema(rows.schema)))
    return spark.range(0, 1, 1, 1).select(F.inline(parsed))


@dataclass(frozen=True)
class Table:
    """A Delta table. Those that hold several immutable versions are partitioned by ``version``."""

    spark: SparkSession
    location: str
    """A path, or a quoted catalog name."""
    in_catalog: bool
    attempts: ClassVar[int] = 6

    @property
    def sql_name(self) -> str:
        return self.location if self.in_catalog else f"delta.{quote(self.location)}"

    def read(self, commit: int | None = None) -> DataFrame:
        """As it is now, or as it was after that commit."""
        reader = self.spark.read.format("delta")
        reader = reader if commit is None else reader.option("versionAsOf", commit)
        return reader.table(self.location) if self.in_catalog else reader.load(self.location)

    def find(self) -> DataFrame | None:
        """The rows, or None where the table was never written."""
        try:
            rows = self.read()
            return rows if rows.columns else None
        except AnalysisException as error:
            if any(f"[{name}]" in str(error) for name in _ABSENT):
                return None
            raise

    def exists(self) -> bool:
        return self.find() is not None

    def columns(self) -> list[str]:
        rows = self.find()
        return [] if rows is None else rows.columns

    def collect(self) -> list[dict[str, Any]]:
        """The rows of a small table, if there is one."""
        rows = self.find()
        return [] if rows is None else [row.asDict() for row in rows.collect()]

    def read_version(self, version: str) -> DataFrame:
        return self.read_versions([version])

    def read_versions(self, versions: Collection[str]) -> DataFrame:
        return self.read().where(F.col(VERSION).isin(*versions)).drop(VERSION)

    def source(self, versions: Collection[str], columns: Mapping[str, str], **equal: str) -> Source:
        """Some columns under new names, of the rows with these values, for the engine to read."""
        return selected(self.read_versions(versions), columns, **equal)

    def add_version(self, version: str, rows: Writable) -> None:
        self._write(rows, "append", version=version, properties=OURS)

    def append(self, rows: Writable, sequence: int | None = None) -> None:
        """Add rows. With a ``sequence``, do nothing if a write with one as high came first."""
        self._write(rows, "append", sequence, properties=OURS)

    def replace(self, rows: DataFrame, sequence: int | None = None, feed: bool = False) -> None:
        """With ``feed``, it is a table of the warehouse that others read, and has a change feed."""
        self._write(rows, "overwrite", sequence, properties=FEED if feed else {})

    def merge(self, rows: DataFrame, keys: Sequence[str]) -> None:
        """Each row takes the place of that with its keys, or is added, or is ``GONE``. The table
        has a change feed from then on."""
        values = {quote(name): f"other.{quote(name)}" for name in rows.columns if name != GONE}
        # With `=`, the deltalake library would write the least and the greatest id into the log.
        same = " AND ".join(f"(own.{k} IS NOT DISTINCT FROM other.{k})" for k in map(quote, keys))
        self._commit(lambda: self._set(FEED))
        self._commit(lambda: self._merge(rows, same, values))

    def drop_versions(self, versions: Collection[str]) -> None:
        if versions and self.exists():
            self.delete(one_of(VERSION, versions))

    def delete(self, condition: str) -> None:
        self._commit(lambda: self._delete(condition))

    def delete_digests(self, digests: Table, columns: Sequence[str], where: str = "true") -> None:
        """Delete the rows whose id, the first of ``columns`` that is not null, has its SHA-256 in
        the column ``digest`` of another table. Delta logs a statement, so it must hold no id."""
        text = ", ".join(f"cast(own.{quote(column)} AS string)" for column in columns)
        self._commit(lambda: self._delete_digests(digests, f"coalesce({text})", where))

    def blank(self, column: str, where: str) -> None:
        self._commit(lambda: self._blank(quote(column), where))

    def _commit(self, commit: Callable[[], object]) -> None:
        """A commit that lost to another run's changed nothing, so it is safe to make again."""
        for attempts_left in reversed(range(self.attempts)):
            try:
                commit()
                return
            except Exception as error:
                if not (attempts_left and self._is_conflict(error)):
                    raise

    # What follows, and the reading above, is all that another way to a table has to supply.

    def _is_conflict(self, error: Exception) -> bool:
        return any(name in str(error) for name in _CONFLICTS)

    def _delete(self, condition: str) -> None:
        self.spark.sql(f"DELETE FROM {self.sql_name} WHERE {condition}")

    def _delete_digests(self, other: Table, text: str, where: str) -> None:
        merge = f"MERGE INTO {self.sql_name} AS own USING {other.sql_name} AS other"
        self.spark.sql(f"{merge} ON {digest_matches(text)} AND {where} WHEN MATCHED THEN DELETE")

    def _blank(self, column: str, where: str) -> None:
        self.spark.sql(f"UPDATE {self.sql_name} SET {column} = NULL WHERE {where}")

    def _set(self, properties: Mapping[str, str]) -> None:
        shown = self.spark.sql(f"SHOW TBLPROPERTIES {self.sql_name}").collect()
        if not properties.keys() <= {row[0] for row in shown}:
            pairs = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
            self.spark.sql(f"ALTER TABLE {self.sql_name} SET TBLPROPERTIES ({pairs})")

    def _merge(self, rows: DataFrame, same: str, values: Mapping[str, str]) -> None:
        rows.createTempView(view := f"hashrec_{uuid.uuid4().hex}")
        assigned = ", ".join(f"{name} = {value}" for name, value in values.items())
        try:
            self.spark.sql(
                f"MERGE INTO {self.sql_name} AS own USING {view} AS other ON {same} "
                f"WHEN MATCHED AND other.{GONE} THEN DELETE "
                f"WHEN MATCHED THEN UPDATE SET {assigned} "
                f"WHEN NOT MATCHED AND NOT other.{GONE} "
                f"THEN INSERT ({', '.join(values)}) VALUES ({', '.join(values.values())})"
            )
        finally:
            self.spark.catalog.dropTempView(view)

    def _write(
        self,
        rows: Writable,
        mode: str,
        sequence: int | None = None,
        version: str | None = None,
        properties: Mapping[str, str] | None = None,
    ) -> None:
        """``properties`` are those of a new table."""
        if isinstance(rows, pa.Table):
            rows = _as_frame(self.spark, rows)
        frame = rows.frame() if isinstance(rows, BlockRows) else rows
        frame = _with_plain_text(frame) if is_connect(self.spark) else frame
        options = {
            "mergeSchema" if mode == "append" else "overwriteSchema": "true",
            **(properties or {}),
        }
        if sequence is not None:
            options |= {"txnAppId": APPLICATION, "txnVersion": str(sequence)}

        def save(part: DataFrame) -> None:
            writer = part.write.format("delta").mode(mode).options(**options)
            writer = writer.partitionBy(VERSION) if version else writer
            (writer.saveAsTable if self.in_catalog else writer.save)(self.location)

        if version:
            frame = frame.withColumn(VERSION, F.lit(version))
            # Spark reports no observation from the write that creates a catalog table.
            if self.in_catalog and not self.exists():
                self._commit(lambda: save(self.spark.createDataFrame([], frame.schema)))
        self._commit(lambda: save(frame))
