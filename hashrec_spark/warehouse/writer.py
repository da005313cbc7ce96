"""Write one ingest's tables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from pyspark.sql import DataFrame

from hashrec_spark.io.input.checks import Checked
from hashrec_spark.io.input.settings import ITEMS, PROFILES
from hashrec_spark.layout import Layout
from hashrec_spark.warehouse.batches import as_stored
from hashrec_spark.warehouse.forgotten import Forgotten
from hashrec_spark.warehouse.snapshots import Batch
from hashrec_spark.warehouse.versions import new_id
from hashrec_spark.warehouse.warehouse import Warehouse

Stamps = Mapping[str, str]
"""For each file or table, by its path, what changes when its content does."""


def as_inputs(stamps: Stamps) -> tuple[str, ...]:
    return tuple(f"{stamp} {path}" for path, stamp in stamps.items())


class Writer:
    """Writes one version of each table, less the forgotten users, and can take them back."""

    def __init__(self, warehouse: Warehouse, names: Sequence[str]) -> None:
        self.warehouse, self.layout = warehouse, Layout(names=tuple(names))
        self.forgotten = Forgotten(warehouse)
        self.versions: dict[str, str] = {}
        self._columns: dict[str, list[str]] = {}
        self._rejects: list[str] = []

    def store(self, kind: str, rows: DataFrame) -> None:
        self.undo([kind])
        self.versions[kind] = new_id()
        if kind in (ITEMS, PROFILES):  # the user's own columns may be called anything
            stored = self.forgotten.without(as_stored(kind, rows), self.layout)
        else:
            stored = as_stored(kind, self.forgotten.without(rows, self.layout))
        self._columns[kind] = stored.columns
        self.warehouse.table(kind).add_version(self.versions[kind], stored)

    def batch(self, kind: str, checked: Checked, stamps: Stamps) -> Batch:
        """Describe what ``store`` has written, and store its rejects."""
        version, rows = self.versions[kind], checked.tally.rows
        if checked.rejects is not None:
            self._rejects.append(version)
            rejects = self.forgotten.without(checked.rejects, self.layout)
            self.warehouse.table("rejects").add_version(version, rejects)
        if kind in ("interactions", "trust", PROFILES) and self.forgotten.table.exists():
            rows = self.warehouse.table(kind).read_version(version).count()
        return Batch(
            **checked.tally.model_dump() | {"rows": rows},
            id=version,
            columns=tuple(self._columns[kind]),
            forgotten=checked.tally.rows - rows,
            inputs=as_inputs(stamps),
            fields=checked.rows.schema.jsonValue() if kind in (ITEMS, PROFILES) else None,
        )

    def undo(self, kinds: Iterable[str]) -> None:
        for kind in {*kinds} & {*self.versions}:
            self.warehouse.table(kind).drop_versions([self.versions.pop(kind)])

    def undo_all(self) -> None:
        self.undo(self.versions)
        self.warehouse.table("rejects").drop_versions(self._rejects)
