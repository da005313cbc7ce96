"""A Delta table, through Spark."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, DataFrameWriter, SparkSession
from pyspark.sql import functions as F

from hashrec_spark.engine.base import BlockRows
from hashrec_spark.engine.sources import Source, selected
from hashrec_spark.errors import StoreError
from hashrec_spark.locations import quote

VERSION = "version"
APPLICATION = "hashrec"
"""Whose sequence numbers Delta keeps."""
NO_STATISTICS = {"delta.dataSkippingNumIndexedCols": "0"}
"""A version is always read whole, so statistics on its files would only slow the write."""
_ATTEMPTS = 4
_CONFLICTS = ("DELTA_CONCURRENT", "DELTA_PROTOCOL_CHANGED", "DELTA_METADATA_CHANGED")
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
    return f"{quote(column)} IN ({', '.join(map(literal, sorted(texts)))})"


@dataclass(frozen=True)
class Table:
    """A Delta table. Those that hold several immutable versions are partitioned by ``version``."""

    spark: SparkSession
    location: str
    """A path, or a quoted catalog name."""
    in_catalog: bool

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
            if error.getCondition() in _ABSENT:
                return None
            raise

    def exists(self) -> bool:
        return self.find() is not None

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

    def add_version(self, version: str, rows: DataFrame | BlockRows) -> None:
        rows = rows.frame() if isinstance(rows, BlockRows) else rows
        options = {"mergeSchema": "true", **NO_STATISTICS}
        rows = rows.withColumn(VERSION, F.lit(version))
        writes = [rows]
        # Spark reports no observation from the write that creates a catalog table.
        if self.in_catalog and not self.exists():
            writes.insert(0, self.spark.createDataFrame([], rows.schema))
        for part in writes:
            self._save(part.write.partitionBy(VERSION).mode("append").options(**options))

    def drop_versions(self, versions: Collection[str]) -> None:
        if versions and self.exists():
            self.delete(one_of(VERSION, versions))

    def delete(self, condition: str) -> None:
        self._run(f"DELETE FROM {self.sql_name} WHERE {condition}")

    def delete_matching(self, other: Table, condition: str) -> None:
        """Delete the rows that meet a condition together with some row of another table."""
        merge = f"MERGE INTO {self.sql_name} AS own USING {other.sql_name} AS other"
        self._run(f"{merge} ON {condition} WHEN MATCHED THEN DELETE")

    def blank(self, column: str, unless: str) -> None:
        self._run(f"UPDATE {self.sql_name} SET {quote(column)} = NULL WHERE NOT ({unless})")

    def append(self, rows: DataFrame | pa.Table, sequence: int | None = None) -> None:
        """Add rows. With a ``sequence``, do nothing if a write with one as high came first."""
        if isinstance(rows, pa.Table):
            rows = self.spark.createDataFrame(rows).coalesce(1)
        self._save(rows.write.mode("append"), sequence)

    def replace(self, rows: DataFrame, sequence: int | None = None) -> None:
        self._save(rows.write.mode("overwrite").option("overwriteSchema", True), sequence)

    def _run(self, statement: str) -> None:
        _retrying(lambda: self.spark.sql(statement))

    def _save(self, writer: DataFrameWriter, sequence: int | None = None) -> None:
        writer = writer.format("delta")
        if sequence is not None:
            writer = writer.options(txnAppId=APPLICATION, txnVersion=sequence)
        _retrying(lambda: (writer.saveAsTable if self.in_catalog else writer.save)(self.location))


def _retrying(commit: Callable[[], object]) -> None:
    """A commit that lost to another run's changed nothing, so it is safe to make again."""
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            commit()
            return
        except (PySparkException, Py4JJavaError) as error:
            if not (attempts_left and any(name in str(error) for name in _CONFLICTS)):
                raise
