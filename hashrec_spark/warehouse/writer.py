"""Write one ingest's tables."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from pyspark.sql import DataFrame

from hashrec_spark.io.input.checks import Checked
from hashrec_spark.io.input.settings import ITEMS, PROFILES
from hashrec_spark.io.input.values import taken_away
from hashrec_spark.layout import Layout
from hashrec_spark.warehouse.batches import as_stored
from hashrec_spark.warehouse.forgotten import Forgotten
from hashrec_spark.warehouse.snapshots import TABLES, Batch
from hashrec_spark.warehouse.versions import new_id
from hashrec_spark.warehouse.warehouse import Warehouse

Stamps = Mapping[str, str]
"""For each file or table, by its path, what changes when its content does."""
_ENTRY = re.compile(
    r"(?s)(\S+(?: \d\d:\d\d:[\d.]+)?) (.*)"
)  # before 0.4 a stamp could end in a time


def as_inputs(stamps: Stamps) -> tuple[str, ...]:
    return tuple(f"{stamp} {path}" for path, stamp in stamps.items())


def stamps_of(batches: Iterable[Batch]) -> dict[str, str]:
    """What the batches were read from. Of a table that was read again, the latest stamp."""
    entries = (_ENTRY.match(entry) for batch in batches for entry in batch.inputs)
    return {entry[2]: entry[1] for entry in entries if entry}


class Writer:
    """Writes versions of the tables, less the forgotten users, and can take them back."""

    def __init__(self, warehouse: Warehouse, names: Sequence[str]) -> None:
        self.warehouse, self.layout = warehouse, Layout(names=tuple(names))
        self.forgotten = Forgotten(warehouse)
        self.versions: dict[str, str] = {}
        """The latest of each table."""
        self._columns: dict[str, list[str]] = {}
        self._written: dict[str, list[str]] = {kind: [] for kind in TABLES}

    def store(self, kind: str, rows: DataFrame) -> None:
        self.versions[kind] = new_id()
        if kind in (ITEMS, PROFILES):  # the user's own columns may be called anything
            stored = self.forgotten.without(as_stored(kind, rows), self.layout)
        else:
            stored = as_stored(kind, self.forgotten.without(rows, self.layout))
        self._columns[kind] = stored.columns
        self._add(kind, self.versions[kind], stored)

    def batch(self, kind: str, checked: Checked, stamps: Stamps, removes: bool = False) -> Batch:
        """Describe what ``store`` has last written, and store its rejects."""
        version, tally, rows = self.versions[kind], checked.tally, checked.tally.rows
        if checked.rejects is not None and not removes:
            self._add("rejects", version, self.forgotten.without(checked.rejects, self.layout))
        if kind in ("interactions", "trust", PROFILES) and self.forgotten.table.exists():
            rows = self.warehouse.table(kind).read_version(version).count()
        figures = taken_away(tally.figures) if removes else tally.figures
        return Batch(
            **tally.model_dump() | {"rows": rows, "figures": figures},
            id=version,
            columns=tuple(self._columns[kind]),
            forgotten=tally.rows - rows,
            inputs=as_inputs(stamps),
            fields=checked.rows.schema.jsonValue() if kind in (ITEMS, PROFILES) else None,
            removes=removes,
        )

    def undo(self, but: Mapping[str, Collection[str]] | None = None) -> None:
        """Drop all that was written, but for these versions of each table."""
        for kind, versions in self._written.items():
            if unwanted := {*versions} - {*(but[kind] if but else ())}:
                self.warehouse.table(kind).drop_versions(unwanted)

    def _add(self, kind: str, version: str, rows: DataFrame) -> None:
        self._written[kind].append(version)
        self.warehouse.table(kind).add_version(version, rows)
