"""Merge an ingest's small batches, so that their number does not follow the number of nights."""

from __future__ import annotations

from collections.abc import Sequence

from hashrec_spark.io.input import values
from hashrec_spark.io.input.checks import Checked, Tally
from hashrec_spark.io.input.parse import common_type
from hashrec_spark.warehouse.batches import read_batches
from hashrec_spark.warehouse.snapshots import Batch
from hashrec_spark.warehouse.writer import Writer, stamps_of

MOST_BATCHES = 8
"""That add rows, and as many that remove them."""
_COUNTS = ("rows", "read", "rejected", "self_links", "guests")


def merged(writer: Writer, kind: str, batches: Sequence[Batch]) -> tuple[Batch, ...]:
    """Those that remove rows come first, so the last is always the latest that adds some."""
    found: list[Batch] = []
    for removes in (True, False):
        own = [batch for batch in batches if batch.removes == removes]
        if len(own) > MOST_BATCHES:
            # A batch is written again only once as many rows have come after it.
            sizes = [batch.rows for batch in own]
            outweighed = (i for i, size in enumerate(sizes[:-1]) if size <= sum(sizes[i + 1 :]))
            first = next(outweighed, len(own) - 2)
            own[first:] = [_joined(writer, kind, own[first:])]
        found += own
    return tuple(found)


def _joined(writer: Writer, kind: str, batches: Sequence[Batch]) -> Batch:
    last, warehouse = batches[-1], writer.warehouse
    plain = [batch.model_copy(update={"removes": False}) for batch in batches]
    writer.store(kind, rows := read_batches(warehouse.table(kind), plain))
    rejected = [batch.id for batch in batches if batch.has_rejects]
    rejects = warehouse.table("rejects").read_versions(rejected) if rejected else None
    tally = Tally(
        **{name: sum(getattr(batch, name) for batch in batches) for name in _COUNTS},
        figures=values.combine(batch.figures for batch in batches),
        events=tuple(sorted({event for batch in batches for event in batch.events})),
        roles=last.roles,
        id_types={k: common_type([own.id_types[k] for own in batches]) for k in last.id_types},
        whole_ids=tuple(k for k in last.whole_ids if all(k in own.whole_ids for own in batches)),
        decimal_ids=tuple(sorted({key for batch in batches for key in batch.decimal_ids})),
        guesses=last.guesses,
    )
    batch = writer.batch(kind, Checked(rows, tally, rejects=rejects), stamps_of(batches))
    forgotten = batch.forgotten + sum(own.forgotten for own in batches)
    return batch.model_copy(update={"removes": last.removes, "forgotten": forgotten})
