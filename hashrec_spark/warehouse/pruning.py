"""Remove what no recent publication needs: first the records, in one commit, and then the rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from hashrec_spark.engine.threads import thread_pool
from hashrec_spark.io.table import VERSION, literal, one_of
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
from hashrec_spark.warehouse.registry import Registry, versions_of
from hashrec_spark.warehouse.snapshots import TABLES, Ingest
from hashrec_spark.warehouse.versions import Record, oldest_live_id

R = TypeVar("R", bound=Record)
VERSIONED = (*TABLES, "entities", "lists", "filters")


def obsolete(records: Sequence[Record], keep: int) -> set[str]:
    """All but the last ``keep`` publications and subsets, the latest ingest, what another run may
    still be working on, and what those rest on."""
    by_id = {record.id: record for record in sorted(records, key=lambda record: record.id)}

    def of(kind: type[R]) -> list[R]:
        return [record for record in by_id.values() if type(record) is kind]

    pointers = sorted(of(Publication), key=lambda pointer: pointer.sequence)[-keep:]
    live, used = oldest_live_id(), {own for record in records for own in record.needs}
    horizon = max(live, min((pointer.id for pointer in pointers), default=""))
    unfinished = (*of(Ingest), *of(ModelRecord), *of(Checkpoint), *of(Forgetting))
    kept: list[Record] = [
        *pointers,
        *[lists for lists in of(Lists) if not lists.whole][-keep:],
        *of(Ingest)[-1:],
        *of(Upkeep)[-1:],
        *([] if pointers else of(ModelRecord)[-1:]),
        *(forgetting for forgetting in of(Forgetting) if forgetting.pending),
        *(record for record in unfinished if record.id >= live and record.id not in used),
        *(record for record in records if record.id >= horizon),
    ]
    finished = {model.fingerprint for model in of(ModelRecord)}
    spent = {point.id for point in of(Checkpoint) if point.fingerprint in finished}
    needed = {record.id for record in kept} - spent
    while more := {own for name in needed & by_id.keys() for own in by_id[name].needs} - needed:
        needed |= more
    needed |= {verdict.id for verdict in of(Verdict) if verdict.model in needed}
    return by_id.keys() - needed


def clear(registry: Registry, sweep: bool = False) -> None:
    """Delete the rows of removed records, and those that a killed run left a week ago.

    Rows without a record may be those of a run that is still writing, so no newer ones go. The
    removed records go last: if this is cut short, they tell the next run what is left to delete.
    """
    stored, live = registry.stored, registry.records
    kept = {record.id for record in live}
    removed = [record for record in stored if record.id not in kept]
    if not sweep and all(isinstance(record, Removal) for record in removed):
        return
    # The latest commit holds the sequence number from which the next one counts.
    latest = max(record.sequence for record in stored)
    gone = {r.id for r in removed if r.sequence < latest or not isinstance(r, Removal)}
    old = f"{VERSION} < {literal(oldest_live_id())} OR {one_of(VERSION, versions_of(removed))}"

    def delete(kind: str) -> None:
        if (table := registry.warehouse.table(kind)).exists():
            table.delete(f"({old}) AND NOT {one_of(VERSION, versions_of(live))}")

    with thread_pool(registry.warehouse.spark) as pool:
        list(pool.map(delete, VERSIONED))
    if gone:
        registry.table.delete(one_of("id", gone))
