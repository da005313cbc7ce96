"""The ``blocks`` table: where a run on Spark Connect keeps its packed rows while it lasts."""

from __future__ import annotations

from pyspark.sql import DataFrame

from hashrec_spark.io.table import VERSION, literal, one_of
from hashrec_spark.warehouse.versions import new_id, oldest_live_id
from hashrec_spark.warehouse.warehouse import Warehouse


class DeltaBlockStore:
    def __init__(self, warehouse: Warehouse) -> None:
        self.table = warehouse.table("blocks")
        self.versions: list[str] = []

    def put(self, rows: DataFrame) -> DataFrame:
        self.versions.append(version := new_id())
        self.table.add_version(version, rows)
        return self.table.read_version(version)

    def release(self) -> None:
        """Remove this run's blocks, and those that a killed run left."""
        if self.versions and self.table.exists():
            stale = literal(oldest_live_id())
            self.table.delete(f"{VERSION} < {stale} OR {one_of(VERSION, self.versions)}")
        self.versions = []
