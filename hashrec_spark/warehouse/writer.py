"""Write one ingest's rows, rejects and names."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from pyspark.sql import Column, DataFrame, Observation
from pyspark.sql import functions as F

from hashrec_spark.io.input import read
from hashrec_spark.io.input.checks import Checked, EmptyInput, aggregate, check, valid
from hashrec_spark.io.input.parse import Request
from hashrec_spark.io.input.plan import Plan
from hashrec_spark.io.input.prepare import both_ways
from hashrec_spark.io.input.settings import InputSettings
from hashrec_spark.layout import Layout
from hashrec_spark.progress import log
from hashrec_spark.warehouse.batches import write_batch
from hashrec_spark.warehouse.forgotten import Forgotten
from hashrec_spark.warehouse.records import Batch, new_id
from hashrec_spark.warehouse.warehouse import Warehouse

Stamps = Mapping[str, str]
Written = tuple[Batch, Checked]


class Writer:
    """Writes one ingest's versions, and can take them back."""

    def __init__(
        self, warehouse: Warehouse, settings: InputSettings, plan: Plan, may_be_empty: bool
    ) -> None:
        self.warehouse, self.settings, self.plan = warehouse, settings, plan
        self.may_be_empty = may_be_empty
        self.forgotten = Forgotten(warehouse)
        self.written: list[tuple[str, str]] = []

    def interactions(self, stamps: Stamps) -> Written | None:
        if not (request := self.plan.interactions):
            return None
        if not self.plan.prepares(self.settings):
            return self._copy("interactions", request, stamps, lambda rows: rows, 1)
        checked = check(request)
        rows, count = read.prepared(checked, self.plan, self.settings)
        batch = _batch(*self._store("interactions", rows), count, checked, stamps)
        return self._less_forgotten("interactions", batch), checked

    def trust(self, stamps: Stamps) -> Written | None:
        if not (request := self.plan.trust):
            return None
        if self.plan.mutual:
            return self._copy("trust", request, stamps, both_ways, 2)
        return self._copy("trust", request, stamps, lambda rows: rows, 1)

    def names(self) -> str | None:
        tables = [
            check(request)
            .rows.withColumn("column", F.lit(key))
            .select("column", F.col("id").cast("string"), F.col("name").cast("string"))
            for key, request in self.plan.names.items()
        ]
        if not tables:
            return None
        rows = reduce(lambda a, b: a.union(b), tables)
        rows = rows.groupBy("column", "id").agg(F.min("name").alias("name"))
        return self._store("names", rows)[0]

    def rejects(self, written: Sequence[Written]) -> None:
        for batch, checked in written:
            if batch.rejected:
                self.written.append(("rejects", batch.id))
                self.warehouse.table("rejects").add_version(batch.id, self._kept(checked.rejects))

    def undo(self, only: str | None = None) -> None:
        for kind, version in [entry for entry in self.written if only in (None, entry[0])]:
            self.warehouse.table(kind).drop_versions([version])
            self.written.remove((kind, version))

    def _store(self, kind: str, rows: DataFrame) -> tuple[str, tuple[str, ...]]:
        version = new_id()
        self.written.append((kind, version))
        return version, write_batch(self.warehouse.table(kind), version, self._kept(rows))

    def _kept(self, rows: DataFrame) -> DataFrame:
        return self.forgotten.without(rows, Layout(names=self.settings.names))

    def _less_forgotten(self, kind: str, batch: Batch) -> Batch:
        if not self.forgotten.table.exists():
            return batch
        held = self.warehouse.table(kind).read_version(batch.id).count()
        return batch.model_copy(update={"rows": held, "forgotten": batch.rows - held})

    def _copy(
        self,
        kind: str,
        request: Request,
        stamps: Stamps,
        shape: Callable[[DataFrame], DataFrame],
        copies: int,
    ) -> Written | None:
        """Check the rows on their way into the table."""
        attempts = []

        def write(rows: DataFrame, totals: list[Column]) -> Mapping[str, Any]:
            self.undo(kind)
            seen = Observation()
            attempts.append(self._store(kind, shape(valid(rows.observe(seen, *totals)))))
            return seen.get or aggregate(rows, totals)

        if not stamps:
            return None
        try:
            checked = check(replace(request, source=request.source.only(stamps)), write)
        except EmptyInput as empty:
            if not self.may_be_empty:
                raise
            log.warning("%s", empty)
            self.undo(kind)
            return None
        batch = _batch(*attempts[-1], copies * checked.kept, checked, stamps)
        return self._less_forgotten(kind, batch), checked


def _batch(
    version: str, columns: tuple[str, ...], rows: int, checked: Checked, stamps: Stamps
) -> Batch:
    return Batch(
        id=version,
        columns=columns,
        rows=rows,
        read=checked.kept + checked.rejected + checked.self_links,
        rejected=checked.rejected,
        self_links=checked.self_links,
        inputs=tuple(f"{stamp} {path}" for path, stamp in stamps.items()),
        figures=dict(checked.figures),
    )
