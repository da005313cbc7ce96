"""``hashrec ingest``."""

from collections.abc import Callable

from hashrec_spark.api.run import Run
from hashrec_spark.families.data import INTERACTIONS
from hashrec_spark.progress import log
from hashrec_spark.warehouse.ingest import load
from hashrec_spark.warehouse.records import Ingest, new_id


def ingest(run: Run, accept: Callable[[Run, Ingest], object] | None = None) -> Ingest:
    """If ``accept`` raises, the ingest before stays the latest."""
    previous = run.registry.latest(Ingest)
    record = load(run.warehouse, run.config.input, run.id, previous)
    if record is not previous:
        try:
            record = record.model_copy(update={"counts": run.data(record).counts})
            if accept:
                accept(run, record)
        except BaseException:
            take_back(run, record, previous)
            raise
    elif run.config.run_id not in (None, record.run_id):
        # The later stages of this run must find these rows, even if another run ingests meanwhile.
        record = record.model_copy(update={"id": new_id(), "run_id": run.id})
    if record is not previous:
        run.registry.expect(record)
        run.later(run.registry.add, record)
    for line in summary(record):
        log.info("%s", line)
    return record


def summary(record: Ingest) -> list[str]:
    counts, layout = record.counts, record.layout
    lines = []
    for what, batches, distinct in (
        ("interactions", record.interactions, counts[INTERACTIONS]),
        ("trust", record.trust, counts["links"]),
    ):
        if batches:
            read, held, rejected, loops, forgotten = (
                sum(getattr(batch, name) for batch in batches)
                for name in ("read", "rows", "rejected", "self_links", "forgotten")
            )
            lines.append(
                f"{what}: {read:,} rows read, {distinct:,} kept, {held - distinct:,} merged, "
                f"{rejected:,} rejected"
                + (f", {loops:,} self-links dropped" if loops else "")
                + (f", {forgotten:,} of forgotten users dropped" if forgotten else "")
            )
    density = float(counts[INTERACTIONS])
    for key in layout.keys:
        density /= counts[key]
    sizes = [
        f"{counts[key]:,} {name}s" for key, name in zip(layout.keys, layout.names, strict=True)
    ]
    return [*lines, f"{', '.join(sizes)}, {counts['links']:,} links, density {100 * density:.3g}%"]


def take_back(run: Run, record: Ingest, previous: Ingest | None) -> None:
    earlier = {*_versions(previous)} if previous else set()
    for kind in ("interactions", "trust", "rejects", "names"):
        run.warehouse.table(kind).drop_versions({*_versions(record)} - earlier)


def _versions(record: Ingest) -> list[str]:
    return [batch.id for batch in record.batches] + [record.names or ""]
