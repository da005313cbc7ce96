"""The ``versions`` table: what exists, and the pointer to what is current.

Each commit has the next sequence number, and Delta lets one write of each number through. So what a
run decides from one reading of the table is committed only if nothing came in between.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeVar

import pyarrow as pa

from hashrec_spark.errors import StoreError
from hashrec_spark.model.format import FORMAT_VERSION
from hashrec_spark.warehouse.records import (
    Checkpoint,
    Forgetting,
    Lists,
    ModelRecord,
    Publication,
    Removal,
    Upkeep,
    Verdict,
)
from hashrec_spark.warehouse.snapshots import Ingest
from hashrec_spark.warehouse.versions import Record
from hashrec_spark.warehouse.warehouse import Warehouse

R = TypeVar("R", bound=Record)
_KINDS = {
    kind.kind: kind
    for kind in (Ingest, ModelRecord, Checkpoint, Verdict, Lists, Publication, Forgetting, Removal)
} | {Upkeep.kind: Upkeep}


def versions_of(records: Iterable[Record]) -> set[str]:
    return {version for record in records for own in record.versions.values() for version in own}


class Registry:
    """One reading of the table, plus what this run is about to add."""

    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse, self.table = warehouse, warehouse.table("versions")
        self.stored: list[Record] = []
        """Every row, the removed records too."""
        self._expected: list[Record] = []
        self._seen: dict[str, Record] = {}
        self.refresh()

    def refresh(self) -> None:
        rows = self.table.collect()
        if (newest := max((row["format_version"] for row in rows), default=0)) > FORMAT_VERSION:
            raise StoreError(
                f"{self.table.location} is in format version {newest}, and this hashrec-spark "
                f"reads up to version {FORMAT_VERSION}. Upgrade it."
            )
        self.stored = [_KINDS[row["kind"]].model_validate_json(row["details"]) for row in rows]
        self._seen = self._seen | {record.id: record for record in self.stored}

    @property
    def committed(self) -> list[Record]:
        stored = self.stored
        removed = {own for r in stored if isinstance(r, Removal) for own in (r.id, *r.records)}
        return [record for record in stored if record.id not in removed]

    @property
    def records(self) -> list[Record]:
        """Oldest first."""
        expected = [record for record in self._expected if not self.has_seen(record)]
        found = {record.id: record for record in (*expected, *self.committed)}
        return sorted(found.values(), key=lambda record: record.id)

    def all(self, kind: type[R]) -> list[R]:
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
    def current_model(self) -> ModelRecord | None:
        return self.get(ModelRecord, pointer.model) if (pointer := self.current) else None

    @property
    def current_lists(self) -> Lists | None:
        return self.get(Lists, pointer.lists) if (pointer := self.current) else None

    def has_seen(self, record: Record) -> bool:
        """Whether it has been committed, even if it has been removed since."""
        return record.id in self._seen

    def expect(self, record: Record) -> None:
        """Let this run see a record that it has not committed yet."""
        self._expected.append(record)

    def add(self, *records: Record) -> None:
        """For records that hold whatever else has been committed meanwhile."""
        while not self.try_add(records):
            pass

    def try_add(self, records: Sequence[Record]) -> bool:
        """Commit, unless another run has since the last reading. Then read the table again."""
        self._require_whole(records)
        sequence = self._sequence() + 1
        columns = {
            "kind": [record.kind for record in records],
            "id": [record.id for record in records],
            "run_id": [record.run_id for record in records],
            "format_version": [FORMAT_VERSION] * len(records),
            "details": [record.model_dump_json() for record in self.numbered(records)],
        }
        self.table.append(pa.table(columns), sequence)
        self.refresh()
        if self._sequence() < sequence:
            raise StoreError(f"{self.table.location} has lost its latest records.")
        return any(map(self.has_seen, records))

    def numbered(self, records: Sequence[Record]) -> list[Record]:
        """As the next commit would store them."""
        return [record.model_copy(update={"sequence": self._sequence() + 1}) for record in records]

    def _sequence(self) -> int:
        return max((record.sequence for record in self.stored), default=0)

    def _require_whole(self, records: Sequence[Record]) -> None:
        """Nothing may come to rest on what another run has pruned."""
        live = self.committed
        ids, pruned = {r.id for r in (*live, *records)}, versions_of(self._seen.values())
        pruned -= versions_of(live)
        for record in records:
            if lost := (record.needs - ids) | (versions_of([record]) & pruned):
                raise StoreError(
                    f"Nothing was stored: another run has pruned {min(lost)}, which this run's "
                    f"{record.kind} rests on. Run again."
                )
