"""One pipeline's Delta tables, in a folder or in a catalog schema."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, DataFrameWriter, SparkSession
from pyspark.sql import functions as F

VERSION = "version"
_ABSENT = {
    "PATH_NOT_FOUND",
    "TABLE_OR_VIEW_NOT_FOUND",
    "DELTA_PATH_DOES_NOT_EXIST",
    "DELTA_TABLE_NOT_FOUND",
    "DELTA_MISSING_DELTA_TABLE",
    "DELTA_SCHEMA_NOT_SET",
}


def is_catalog_name(location: str) -> bool:
    """``catalog.schema``, as opposed to a folder or URI."""
    return "/" not in location and "." in location.strip(".") and not location.startswith(".")


def quote(*parts: str) -> str:
    return ".".join(f"`{part.replace('`', '``')}`" for part in parts)


def name_parts(name: str) -> list[str]:
    """Split a dotted name whose parts may be quoted."""
    parts = re.findall(r"`(?:[^`]|``)*`|[^.]+", name)
    return [p[1:-1].replace("``", "`") if p[0] == p[-1] == "`" else p for p in parts]


def absolute(location: str) -> str:
    return location if re.match(r"[a-zA-Z][\w+.-]+:/", location) else str(Path(location).absolute())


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

    def read(self) -> DataFrame:
        reader = self.spark.read.format("delta")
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

    def read_version(self, version: str) -> DataFrame:
        return self.read().where(F.col(VERSION) == version).drop(VERSION)

    def add_version(self, version: str, rows: DataFrame) -> None:
        writer = rows.withColumn(VERSION, F.lit(version)).write.partitionBy(VERSION)
        self._save(writer.mode("append").option("mergeSchema", True))

    def drop_versions(self, versions: Collection[str]) -> None:
        if versions and self.find() is not None:
            self.delete(f"array_contains(:versions, {VERSION})", versions=sorted(versions))

    def delete(self, condition: str, **values: object) -> None:
        """Delete the rows that meet a SQL condition, whose ``:markers`` are bound to ``values``."""
        self.spark.sql(f"DELETE FROM {self.sql_name} WHERE {condition}", args=values).collect()

    def append(self, rows: DataFrame, sequence: int | None = None) -> None:
        """Add rows. With a ``sequence``, do nothing if a write with one as high came first."""
        self._save(rows.write.mode("append"), sequence)

    def replace(self, rows: DataFrame, sequence: int | None = None) -> None:
        self._save(rows.write.mode("overwrite").option("overwriteSchema", True), sequence)

    def _save(self, writer: DataFrameWriter, sequence: int | None = None) -> None:
        writer = writer.format("delta")
        if sequence is not None:
            writer = writer.options(txnAppId="hashrec", txnVersion=sequence)
        if self.in_catalog:
            writer.saveAsTable(self.location)
        else:
            writer.save(self.location)


@dataclass(frozen=True)
class Warehouse:
    """Names the tables of the pipeline ``name``."""

    spark: SparkSession
    location: str
    name: str

    def table(self, kind: str) -> Table:
        """``kind`` is one word, so that no two pipelines can arrive at the same name."""
        if is_catalog_name(self.location):
            name = quote(*name_parts(self.location), f"{self.name}_{kind}")
            return Table(self.spark, name, in_catalog=True)
        path = f"{absolute(self.location).rstrip('/')}/{self.name}/{kind}"
        return Table(self.spark, path, in_catalog=False)

    def prepare(self) -> None:
        if is_catalog_name(self.location):
            schema = quote(*name_parts(self.location))
            if not self.spark.catalog.databaseExists(schema):
                self.spark.sql(f"CREATE SCHEMA IF NOT EXISTS {schema}").collect()
