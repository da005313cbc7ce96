"""Remove the versions that no recent publication needs."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

from hashrec_spark.store.records import Checkpoint, Ingest, Lists, Model, Publication, Verdict
from hashrec_spark.store.registry import Registry
from hashrec_spark.store.warehouse import VERSION, literal, one_of

VERSIONED = ("interactions", "trust", "rejects", "names", "entities", "lists")


def prune(registry: Registry, keep: int) -> int:
    """Keep the last ``keep`` publications, what they rest on, and everything newer than the first of
    them, which another run may be working on. Return how many records went.

    Rows that a killed run left without a record go the same way.
    """
    pointers = sorted(registry.all(Publication), key=lambda pointer: pointer.sequence)[-keep:]
    if not pointers:
        return 0
    horizon = min(pointer.id for pointer in pointers)
    needed = {record.id for record in registry.records if record.id >= horizon}
    needed |= {pointer.lists for pointer in pointers} | {registry.all(Ingest)[-1].id}
    for lists in registry.all(Lists):
        needed |= {lists.model, lists.ingest} if lists.id in needed else set()
    models = [model for model in registry.all(Model) if model.id in needed]
    finished = {model.fingerprint for model in models}
    needed -= {point.id for point in registry.all(Checkpoint) if point.fingerprint in finished}
    needed |= {model.ingest for model in (*models, *registry.all(Checkpoint)) if model.id in needed}
    needed |= {verdict.id for verdict in registry.all(Verdict) if verdict.model in needed}
    for ingest in registry.all(Ingest):
        if ingest.id in needed:
            needed |= {batch.id for batch in (*ingest.interactions, *ingest.trust)}
            needed.add(ingest.names or ingest.id)

    gone = {record.id for record in registry.records} - needed
    if not gone:
        return 0
    registry.remove(gone)

    def clear(kind: str) -> None:
        if (table := registry.warehouse.table(kind)).find() is not None:
            old = f"{VERSION} < {literal(horizon)} OR {one_of(VERSION, gone)}"
            table.delete(f"({old}) AND NOT {one_of(VERSION, needed)}")

    with ThreadPoolExecutor() as pool:
        list(pool.map(clear, VERSIONED))
    return len(gone)
