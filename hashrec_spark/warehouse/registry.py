"""The ``versions`` table: what exists, and the pointer to what is current."""

from __future__ import annotations

from collections.abc import Collection
from typing import TypeVar

import pyarrow as pa

from hashrec_spark.errors import StoreError
from hashrec_spark.io.table import one_of
from hashrec_spark.warehouse.records import (
    FORMAT_VERSION,
    Checkpoint,
    Forgetting,
    Ingest,
    Lists,
    Model,
    Publication,
    Record,
    Verdict,
)
from hashrec_spark.warehouse.warehouse import Warehouse

R = TypeVar("R", bound=Record)
_KINDS = {
    kind.kind: kind for kind in (Ingest, Model, Checkpoint, Verdict, Lists, Forgetting, Publication)
}


class Registry:
    """One reading of the table, plus what this run has added since."""

    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse, self.table = warehouse, warehouse.table("versions")
        self.records: list[Record] = []
        self.refresh()

    def refresh(self) -> None:
        rows = self.table.collect()
        if (newest := max((row["format_version"] for row in rows), default=0)) > FORMAT_VERSION:
            raise StoreError(
                f"{self.table.location} is in format version {newest}, and this hashrec-spark "
                f"reads up to version {FORMAT_VERSION}. Upgrade it."
            )
        records = (_KINDS[row["kind"]].model_validate_json(row["details"]) for row in rows)
        self.records = sorted(records, key=lambda record: record.id)

    def all(self, kind: type[R]) -> list[R]:
        """Oldest first."""
        return [record for record in self.records if type(record) is kind]

    def latest(self, kind: type[R], run_id: str | None = None) -> R | None:
        """The last one of that run if it made one, else the last of all."""
        found = self.all(kind)
        found = [record for record in found if record.run_id == run_id] or found
        return found[-1] if found else None

    def get(self, kind: type[R], record_id: str) -> R:
        for record in self.all(kind):
            if record.id == record_id:
                return record
        raise StoreError(f"There is no {kind.kind} {record_id} in {self.table.location}.")

    @property
    def current(self) -> Publication | None:
        return max(self.all(Publication), key=lambda pointer: pointer.sequence, default=None)

    @property
    def current_model(self) -> Model | None:
        return self.get(Model, self.current.model) if self.current else None

    def add(self, *records: Record, sequence: int | None = None) -> None:
        columns = {
            "kind": [record.kind for record in records],
            "id": [record.id for record in records],
            "run_id": [record.run_id for record in records],
            "format_version": [FORMAT_VERSION] * len(records),
            "details": [record.model_dump_json() for record in records],
        }
        self.table.append(pa.table(columns), sequence)
        self.expect(*records)

    def expect(self, *records: Record) -> None:
        """Let this run see records that are still being written."""
        self.records += [record for record in records if record not in self.records]

    def remove(self, ids: Collection[str]) -> None:
        if ids:
            self.table.delete(one_of("id", ids))
            self.records = [record for record in self.records if record.id not in ids]

    def publish(self, lists: Lists, run_id: str, replaces: Collection[str | None]) -> Publication:
        """Point at these lists and their model, if the current model is one of ``replaces``.

        Delta lets one write of each sequence number through, so of two runs one sees the other.
        """
        while True:
            current = self.current
            if (current.model if current else None) not in replaces:
                raise StoreError(
                    f"Nothing was published: model {current and current.model} became current "
                    f"after this run's model ({lists.model}) was started. Run again."
                )
            sequence = current.sequence + 1 if current else 1
            pointer = Publication(
                run_id=run_id, sequence=sequence, model=lists.model, lists=lists.id
            )
            known = any(record.id == lists.id for record in self.records)
            self.add(pointer, *(() if known else (lists,)), sequence=sequence)
            self.refresh()
            if any(record.id == pointer.id for record in self.records):
                return pointer
            if self.current == current:
                raise StoreError(f"{self.table.location} has lost its latest publication.")
