"""``hashrec ingest``."""

from collections.abc import Callable, Sequence
from functools import partial

from hashrec_spark.api.run import Run
from hashrec_spark.errors import DataError
from hashrec_spark.families.data import INTERACTIONS
from hashrec_spark.io.input.plan import INPUTS, Frames
from hashrec_spark.io.input.read import Input
from hashrec_spark.progress import log
from hashrec_spark.research.presets import preset_plan
from hashrec_spark.warehouse.ingest import load, store_checked
from hashrec_spark.warehouse.records import Upkeep
from hashrec_spark.warehouse.snapshots import Batch, Ingest, total
from hashrec_spark.warehouse.upkeep import schedule
from hashrec_spark.warehouse.versions import new_id

Accept = Callable[[Run, Ingest], object]


def ingest(
    run: Run, accept: Accept | None = None, frames: Frames | None = None, continues: bool = False
) -> Ingest:
    """If ``accept`` raises, the ingest before stays the latest.

    One that ``continues`` keeps the settings and tables of that ingest, unless given others.
    """
    settings = run.config.input
    previous = run.registry.latest(Ingest, run.id if continues else None)
    given = run.frames if frames is None else frames
    frames = {kind: given[kind] for kind in INPUTS if kind in given}
    record = load(run.warehouse, settings, run.id, previous, frames, preset_plan, continues)
    if record is not previous:
        record = _registered(run, record, previous, accept, counts=not continues)
    elif run.config.run_id not in (None, record.run_id):
        # The later stages of this run must find these rows, even if another run ingests meanwhile.
        record = record.model_copy(update={"id": new_id(), "run_id": run.id})
        run.record(record)
    for line in summary(record):
        log.info("%s", line)
    return record


def ingest_checked(run: Run, rows: Input) -> Ingest:
    """Store rows that follow ``rows.layout`` already."""
    return _registered(run, store_checked(run.warehouse, rows, run.id), None, None)


def _registered(
    run: Run, record: Ingest, previous: Ingest | None, accept: Accept | None, counts: bool = True
) -> Ingest:
    """To fill in ``counts`` takes packing every row."""

    def rows(own: Ingest) -> object:
        return own.versions["interactions"], own.versions["trust"], own.layout

    try:
        same = previous and rows(previous) == rows(record)
        known = previous.counts if previous and same else {}
        known = known or (run.data(record).counts if counts else {})
        record = record.model_copy(update={"counts": known})
        if accept:
            accept(run, record)
    except BaseException as error:
        take_back(run, record, previous)
        kept_trust = previous and record.trust and record.trust == previous.trust
        hinted = run.config.input.append or "--append" in str(error)
        if kept_trust and isinstance(error, DataError) and not hinted:
            raise DataError(f"{error} To add files to the earlier ones, use --append.") from None
        raise
    if run.registry.latest(Upkeep) is None:  # in this commit it costs nothing
        run.record(schedule(run.registry, run.id))
    run.record(record)
    return record


def summary(record: Ingest) -> list[str]:
    counts, layout = record.counts, record.layout
    returns = sum(batch.figures.get("negative", 0) for batch in record.interactions)
    distinct = counts.get(INTERACTIONS)
    lines = [_line("interactions", record.interactions, distinct, bool(layout.goal))]
    if returns and layout.values == "count":
        lines[0] += f"; {returns:,.0f} are returns, which net against purchases"
    if record.trust:
        lines.append(_line("trust", record.trust, counts.get("links")))
    for kind, batches in (("items", record.items), ("profiles", record.profiles)):
        lines += [_line(kind, batches, batch.rows) for batch in batches]
    if not counts:
        return lines
    density = float(counts[INTERACTIONS])
    for key in layout.keys:
        density /= counts[key]
    sizes = [
        f"{counts[key]:,} {name}s" for key, name in zip(layout.keys, layout.names, strict=True)
    ]
    return [*lines, f"{', '.join(sizes)}, {counts['links']:,} links, density {100 * density:.3g}%"]


def _line(what: str, batches: Sequence[Batch], distinct: int | None, has_goal: bool = False) -> str:
    count = partial(total, batches)
    kept, merged = ("of the goal", "merged or other events") if has_goal else ("kept", "merged")
    others = {
        "guests": "of guests set aside",
        "self_links": "self-links dropped",
        "forgotten": "of forgotten users dropped",
    }
    line = f"{what}: {count('read'):,} rows read, "
    if distinct is not None:
        line += f"{distinct:,} {kept}, {count('rows') - distinct:,} {merged}, "
    line += f"{count('rejected'):,} rejected"
    return line + "".join(f", {count(n):,} {text}" for n, text in others.items() if count(n))


def take_back(run: Run, record: Ingest, previous: Ingest | None) -> None:
    for kind, versions in record.versions.items():
        earlier = previous.versions[kind] if previous else ()
        run.warehouse.table(kind).drop_versions({*versions} - {*earlier})
