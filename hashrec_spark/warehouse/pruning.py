"""Remove the versions that no recent publication needs."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

from hashrec_spark.io.table import VERSION, literal, one_of
from hashrec_spark.warehouse.records import (
    Checkpoint,
    Ingest,
    Lists,
    Model,
    Publication,
    Verdict,
    oldest_live_id,
)
from hashrec_spark.warehouse.registry import Registry

VERSIONED = ("interactions", "trust", "rejects", "names", "entities", "lists")


def prune(registry: Registry, keep: int) -> int:
    """Keep the last ``keep`` publications and subsets, and what they rest on. Return how many
    records went.

    Whatever is newer than a horizon stays too, since another run may be working on it. Older rows
    that a killed run left without a record go.
    """
    pointers = sorted(registry.all(Publication), key=lambda pointer: pointer.sequence)[-keep:]
    subsets = [lists for lists in registry.all(Lists) if not lists.whole][-keep:]
    horizon = max(oldest_live_id(), min((p.id for p in pointers), default=""))
    needed = {record.id for record in registry.records if record.id >= horizon}
    needed |= {pointer.lists for pointer in pointers} | {record.id for record in pointers}
    needed |= {record.id for record in (*subsets, *registry.all(Ingest)[-1:])}
    needed |= {model.id for model in registry.all(Model)[-1:] if not pointers}
    for lists in registry.all(Lists):
        needed |= {lists.model, lists.ingest} if lists.id in needed else set()
    models = [model for model in registry.all(Model) if model.id in needed]
    finished = {model.fingerprint for model in models}
    needed -= {point.id for point in registry.all(Checkpoint) if point.fingerprint in finished}
    needed |= {model.ingest for model in (*models, *registry.all(Checkpoint)) if model.id in needed}
    needed |= {verdict.id for verdict in registry.all(Verdict) if verdict.model in needed}
    for ingest in registry.all(Ingest):
        if ingest.id in needed:
            needed |= {batch.id for batch in ingest.batches}
            needed.add(ingest.names or ingest.id)

    gone = {record.id for record in registry.records} - needed
    if not gone:
        return 0
    registry.remove(gone)

    def clear(kind: str) -> None:
        if (table := registry.warehouse.table(kind)).exists():
            old = f"{VERSION} < {literal(horizon)} OR {one_of(VERSION, gone)}"
            table.delete(f"({old}) AND NOT {one_of(VERSION, needed)}")

    with ThreadPoolExecutor() as pool:
        list(pool.map(clear, VERSIONED))
    return len(gone)
