"""The ingest stage: store the valid rows of the inputs, their rejects and their names."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.io.input import read, values
from hashrec_spark.io.input.parse import common_type
from hashrec_spark.io.input.plan import Plan, make_plan
from hashrec_spark.io.input.settings import InputSettings
from hashrec_spark.progress import log
from hashrec_spark.warehouse.records import Batch, Ingest
from hashrec_spark.warehouse.warehouse import Warehouse
from hashrec_spark.warehouse.writer import Stamps, Writer, Written


def load(
    warehouse: Warehouse, settings: InputSettings, run_id: str, previous: Ingest | None
) -> Ingest:
    """Store the inputs' valid rows, and return a record of them that is not yet registered."""
    plan = make_plan(warehouse.spark, settings)
    base = previous if settings.append else None
    if plan.interactions is None and not (base and plan.trust):
        raise ConfigError(read.NO_INPUT)
    requests = (plan.interactions, plan.trust, plan.genres, *plan.names.values())
    stamps = [request.source.stamps if request else {} for request in requests]
    described = [settings.model_dump(exclude={"append"}), stamps]
    fingerprint = hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()
    if base:
        if base.layout.names != settings.names:
            raise ConfigError(
                f"Cannot append {', '.join(settings.names)} to {', '.join(base.layout.names)}."
            )
        if _replaces(stamps[1], base.trust):
            base = base.model_copy(update={"trust": ()})
        stamps[:2] = _unseen(stamps[0], base.interactions), _unseen(stamps[1], base.trust)
    if previous and (not any(stamps[:2]) if base else previous.fingerprint == fingerprint):
        log.info("The inputs hold nothing new since ingest %s", previous.id)
        return previous

    writer = Writer(warehouse, settings, plan, may_be_empty=base is not None)
    try:
        with ThreadPoolExecutor() as pool:
            rows = pool.submit(writer.interactions, stamps[0])
            links = pool.submit(writer.trust, stamps[1])
            names = pool.submit(writer.names)
        record = _record(settings, plan, base, rows.result(), links.result(), run_id)
        if previous and base:
            _require_whole_trust(previous, record)
        writer.rejects([written for written in (rows.result(), links.result()) if written])
        found = {"names": names.result() or (base and base.names)}
    except BaseException:
        writer.undo()
        raise
    if previous and base and record.batches == previous.batches:
        writer.undo()
        return previous
    # An appended ingest holds more than these inputs, so it never stands in for them.
    return record.model_copy(update=found | {"fingerprint": None if base else fingerprint})


def _taken(batches: Sequence[Batch]) -> set[tuple[str, ...]]:
    """The stamp and the path of each input."""
    return {tuple(entry.split(" ", 1)) for batch in batches for entry in batch.inputs}


def _replaces(stamps: Stamps, batches: Sequence[Batch]) -> bool:
    """Whether these are all the earlier inputs again, of which some have changed."""
    taken = _taken(batches)
    return all(path in stamps for _, path in taken) and any(stamps[p] != s for s, p in taken)


def _require_whole_trust(previous: Ingest, record: Ingest) -> None:
    before, now = (sum(batch.read for batch in own.trust) for own in (previous, record))
    if 2 * now < before:
        raise DataError(
            f"The trust input has changed, and has {now:,} rows where it had {before:,}. Put new "
            "links under a new name, or ingest everything without input.append."
        )


def _unseen(stamps: Stamps, batches: Sequence[Batch]) -> Stamps:
    """A file is known by its name and content, so a folder may be moved."""
    taken = _taken(batches)
    paths = {path for _, path in taken}
    known = {(stamp, path.rpartition("/")[2]) for stamp, path in taken}
    new = {p: stamp for p, stamp in stamps.items() if (stamp, p.rpartition("/")[2]) not in known}
    if changed := sorted(paths & set(new)):
        raise DataError(
            f"{changed[0]} has changed since it was ingested, so appending it could count rows "
            "twice. Put new rows under a new name, or ingest everything without input.append."
        )
    return new


def _record(
    settings: InputSettings,
    plan: Plan,
    base: Ingest | None,
    rows: Written | None,
    links: Written | None,
    run_id: str,
) -> Ingest:
    batches = (*(base.interactions if base else ()), *(rows[:1] if rows else ()))
    if len({bool(batch.figures) for batch in batches}) > 1:
        raise DataError("Of the earlier rows and the new ones, only some have a rating column.")
    types = [base.layout.id_types] if base else []
    if rows and plan.interactions:
        types.append(tuple(read.id_types_of(rows[1], plan.interactions, settings)))
    id_types = [common_type(kinds) for kinds in zip(*types, strict=True)]
    figures = values.combine(batch.figures for batch in batches)
    return Ingest(
        run_id=run_id,
        layout=read.make_layout(settings, plan, id_types, figures),
        interactions=batches,
        trust=(*(base.trust if base else ()), *(links[:1] if links else ())),
    )
