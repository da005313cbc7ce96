"""One pipeline's Delta tables, in a folder or in a catalog schema."""

from __future__ import annotations

from dataclasses import dataclass

from pyspark.sql import SparkSession

from hashrec_spark.engine import session
from hashrec_spark.io.local_table import table_at
from hashrec_spark.io.table import Table
from hashrec_spark.locations import absolute, is_catalog_name, name_parts, quote


@dataclass(frozen=True)
class Warehouse:
    """Names the tables of the pipeline ``name``."""

    spark: SparkSession
    location: str
    name: str

    def table(self, kind: str) -> Table:
        if is_catalog_name(self.location):
            # No two pipelines may arrive at one name, as `x_similar` and `x` would here.
            if kind == "items" and self.name.endswith("_similar"):
                kind = "catalogue"
            name = quote(*name_parts(self.location), f"{self.name}_{kind}")
            return Table(self.spark, name, in_catalog=True)
        return table_at(self.spark, f"{absolute(self.location).rstrip('/')}/{self.name}/{kind}")

    def prepare(self) -> None:
        if is_catalog_name(self.location):
            if name_parts(self.location)[0].lower() == "spark_catalog":
                session.require_metastore(self.spark)
            schema = quote(*name_parts(self.location))
            if not self.spark.catalog.databaseExists(schema):
                self.spark.sql(f"CREATE SCHEMA IF NOT EXISTS {schema}").collect()
