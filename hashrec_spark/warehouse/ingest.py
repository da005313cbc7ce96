"""The ingest stage: store the valid rows of the inputs, their rejects and their names."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from operator import attrgetter
from typing import Any

from hashrec_spark.io.input.checks import Checked, Tally
from hashrec_spark.io.input.plan import INPUTS, Frames, Plan, Preset, make_plan
from hashrec_spark.io.input.read import Flow, Input
from hashrec_spark.io.input.settings import ITEMS, PROFILES, InputSettings
from hashrec_spark.io.input.values import NAMED_AS_COUNT
from hashrec_spark.layout import VALUE, Layout
from hashrec_spark.progress import log
from hashrec_spark.warehouse import appending, following
from hashrec_spark.warehouse.batches import read_batches
from hashrec_spark.warehouse.merging import merged
from hashrec_spark.warehouse.snapshots import KINDS, Batches, Ingest
from hashrec_spark.warehouse.warehouse import Warehouse
from hashrec_spark.warehouse.window import window_start
from hashrec_spark.warehouse.writer import Stamps, Writer, as_inputs


def load(
    warehouse: Warehouse,
    settings: InputSettings,
    run_id: str,
    previous: Ingest | None,
    frames: Frames | None = None,
    preset: Preset | None = None,
    continues: bool = False,
) -> Ingest:
    """Store the inputs' valid rows, and return a record of them that is not yet registered.

    An append, or an ingest that ``continues``, takes the settings and the tables that it is not
    given from ``previous``. If nothing is new, that is returned.
    """
    base = previous if settings.append or continues else None
    has_frame = (frames or {}).get("interactions") is not None
    has_rows = has_frame or bool(settings.interactions or settings.dataset)
    if base:
        settings = appending.inherited(settings, base, settings.append or not has_rows)
    plan = make_plan(warehouse.spark, settings, frames, preset)
    stamps = {kind: own.source.stamps for kind in INPUTS if (own := getattr(plan, kind))}
    kept: Batches = dict.fromkeys(KINDS, ())
    if base:
        plan, stamps, kept = _continued(warehouse, base, plan, stamps, settings.append)
    described = settings.model_dump(mode="json", exclude={"append"})
    if base and base.settings:
        left = [kind for kind in INPUTS if kept[kind] and not described[kind]]
        left += ["dataset", "path"] if not has_rows else []
        described |= {key: base.settings[key] for key in left}
    fingerprint = _fingerprint(described, plan, stamps, kept)
    if previous and previous.fingerprint == fingerprint:
        return _unchanged(previous)

    writer, extends = Writer(warehouse, settings.names), any(kept.values())
    may_be_empty = bool(kept["interactions"])
    try:
        if previous:
            plan, kept = following.carried(writer, settings, plan, stamps, kept, previous)
        earlier = kept["interactions"]
        flow = Flow(warehouse.spark, plan, settings, writer.store, earlier, may_be_empty)
        layout, batches = flow.run(), _with_new(writer, flow, stamps, kept)
        if base and may_be_empty and settings.append:
            appending.require_whole_trust(base, batches["trust"])
        if length := settings.window_milliseconds:
            rows = read_batches(warehouse.table("interactions"), batches["interactions"])
            layout = layout.model_copy(update={"since": window_start(rows, length)})
        if base and _same(base, layout, batches):
            writer.undo()
            return _unchanged(base)
        record = Ingest(
            run_id=run_id,
            layout=layout,
            names=writer.versions.get("names") or (base.names if base else None),
            settings=described,
            fingerprint=fingerprint,
            extends=extends,
            **{kind: merged(writer, kind, own) for kind, own in batches.items()},
        )
        writer.undo(but=record.versions)
    except BaseException:
        writer.undo()
        raise
    return record


def _with_new(writer: Writer, flow: Flow, stamps: Mapping[str, Stamps], kept: Batches) -> Batches:
    """The kept batches, and one for each table that the flow has stored."""
    batches = dict(kept)
    for kind in (kind for kind in KINDS if kind in flow.tables):
        batch = writer.batch(kind, flow.tables[kind], stamps.get(kind, {}))
        if kept[kind]:  # appended rows are judged by themselves, so nothing may follow on from them
            batch = batch.model_copy(update={"guesses": None})
            if kind == "interactions":
                appending.require_alike(writer.warehouse, kept[kind], batch)
        batches[kind] = (*kept[kind], batch)
    return batches


def _same(base: Ingest, layout: Layout, batches: Batches) -> bool:
    same_rows = all([b.id for b in batches[kind]] == base.versions[kind] for kind in KINDS)
    meaning = attrgetter("values", "goal", "since")
    return same_rows and meaning(layout) == meaning(base.layout)


def store_checked(warehouse: Warehouse, rows: Input, run_id: str) -> Ingest:
    """The same for rows that were checked before."""
    writer, layout, batches = Writer(warehouse, rows.layout.names), rows.layout, {}
    spelling = layout.model_dump(include={"whole_ids", "decimal_ids", "events"})
    spelling["id_types"] = dict(zip(layout.keys, layout.id_types, strict=True))
    if not rows.interactions.where(rows.interactions[VALUE] != 1).isEmpty():
        spelling["figures"] = {NAMED_AS_COUNT: layout.values == "count"}
    try:
        for kind in KINDS:
            if (own := getattr(rows, kind)) is not None:
                writer.store(kind, own)
                count, facts = own.count(), spelling if kind == "interactions" else {}
                tally = Tally(rows=count, read=count, **facts)
                batches[kind] = (writer.batch(kind, Checked(own, tally), {}),)
    except BaseException:
        writer.undo()
        raise
    return Ingest.model_validate({"run_id": run_id, "layout": layout, **batches})


def _unchanged(previous: Ingest) -> Ingest:
    log.info("The inputs hold nothing new since ingest %s", previous.id)
    return previous


def _continued(
    warehouse: Warehouse, base: Ingest, plan: Plan, stamps: Mapping[str, Stamps], append: bool
) -> tuple[Plan, dict[str, Stamps], Batches]:
    """What is still to be read, its stamps, and the batches of ``base`` that stay."""
    kept: Batches = {kind: getattr(base, kind) for kind in KINDS}
    if append or not plan.interactions:
        kept["interactions"] = appending.settled(warehouse, base)
    else:
        kept["interactions"] = kept["guests"] = ()
    left: dict[str, Stamps] = {}
    requests: dict[str, Any] = {}
    for kind, own in stamps.items():
        request = getattr(plan, kind)
        if kind in (ITEMS, PROFILES):
            same = [batch.inputs for batch in kept[kind]] == [as_inputs(own)]
            own, kept[kind] = ({}, kept[kind]) if same and kept["interactions"] else (own, ())
        elif not append or (
            kind == "trust" and appending.replaces(request.source, own, kept[kind])
        ):
            kept[kind] = ()
        else:
            source, own = appending.unseen(request.source, own, kept[kind])
            request = replace(request, source=source)
            if kind == "interactions":
                request = appending.like_earlier(request, kept[kind])
        left[kind], requests[kind] = own, request if own else None
    if not requests.get("interactions"):
        requests["names"] = {}
    return replace(plan, **requests), left, kept


def _fingerprint(
    settings: Mapping[str, object], plan: Plan, stamps: Mapping[str, Stamps], kept: Batches
) -> str:
    inputs = [
        [*(own for batch in kept[kind] for own in batch.inputs), *as_inputs(stamps.get(kind, {}))]
        for kind in INPUTS
    ]
    others = [request.source.stamps for request in (plan.genres, *plan.names.values()) if request]
    # An appended ingest holds more than its inputs now do, so it never stands in for a fresh one.
    described = [settings, inputs, others, bool(kept["interactions"])]
    return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()
