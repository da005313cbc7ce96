"""Take over the last ingest's batches, and read only what their input has gained and lost since.

The result must be that of reading everything. Wherever that is in doubt, everything is read.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from deltalake.exceptions import DeltaError
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from hashrec_spark.errors import DataError
from hashrec_spark.io.input.delta import CannotFollow
from hashrec_spark.io.input.events import MAX_EVENTS
from hashrec_spark.io.input.parse import POSITIONS, Request
from hashrec_spark.io.input.plan import INPUTS, Plan
from hashrec_spark.io.input.read import Flow
from hashrec_spark.io.input.settings import Format, InputSettings
from hashrec_spark.io.input.sources import TableSource
from hashrec_spark.progress import log
from hashrec_spark.warehouse.snapshots import Batch, Batches, Ingest, total
from hashrec_spark.warehouse.writer import Stamps, Writer, as_inputs

_HOW_TO_READ = {*Format.model_fields, "sources", "target", "columns", "mutual"}
_HOW_TO_READ |= {"dataset", "genres", "commonest", "core"}
_FEW_REMOVED, _MOST_REMOVED = 10_000, 2_000_000
"""Removed rows are set against the others at each reading, and their users are broadcast."""
UNREADABLE = (CannotFollow, DataError, DeltaError, PySparkException, Py4JError)


def carried(
    writer: Writer,
    settings: InputSettings,
    plan: Plan,
    stamps: Mapping[str, Stamps],
    kept: Batches,
    previous: Ingest,
) -> tuple[Plan, Batches]:
    """What is left to read in full, and the batches that stand for the rest."""
    given, earlier = settings.model_dump(mode="json", include=_HOW_TO_READ), previous.settings or {}
    if settings.dataset or plan.prepares(settings) or given != {k: earlier.get(k) for k in given}:
        return plan, kept
    for kind in INPUTS:
        request, batches = getattr(plan, kind), getattr(previous, kind)
        whole = batches and all(batch.guesses is not None for batch in batches)
        if request and whole and not kept[kind]:
            held = {kind: batches} | ({"guests": previous.guests} if kind == INPUTS[0] else {})
            if any(batch.inputs != as_inputs(stamps[kind]) for batch in batches):
                held = _Follower(writer, settings, plan, kind, request).brought_up(held)
            if held:
                plan, kept = replace(plan, **{kind: None}), kept | held  # type: ignore[arg-type]
        if not kept["interactions"]:  # the other tables spell their ids as these come to
            break
    return plan, kept


@dataclass(frozen=True)
class _Follower:
    writer: Writer
    settings: InputSettings
    plan: Plan
    kind: str
    request: Request

    def brought_up(self, held: Batches) -> Batches:
        """The batches with those of the changes, or nothing if the input must be read again."""
        source, last = self.request.source, held[self.kind][-1]
        if self.kind not in ("interactions", "trust") or len(last.inputs) != 1:
            return {}
        stamp, path = last.inputs[0].split(" ", 1)
        if not (isinstance(source, TableSource) and source.delta and path in source.stamps):
            return {}
        try:
            new = [
                self._stored(source, rows, last, removes)
                for removes, rows in zip((False, True), source.delta.since(stamp), strict=True)
                if rows is not None
            ]
            held = {k: (*own, *(b[k] for b in new if k in b)) for k, own in held.items()}
            _require_as_fresh(held[self.kind], source.rows.count(), self.settings.max_rejected)
        except UNREADABLE as error:
            log.warning("%s is read in full, because %s", source.where, reason(error))
            return {}
        counts = [own[self.kind].read if own else 0 for own in (*new, {})]
        log.info(
            "%s: %s rows added and %s removed since version %s",
            *(source.where, f"{counts[0]:,}", f"{counts[1]:,}", stamp.partition("-")[0]),
        )
        if new[0] and (rejected := new[0][self.kind].rejected):
            log.warning("%s: %d new rows cannot be used, and were rejected", source.where, rejected)
        now = {"inputs": as_inputs(source.stamps)}
        return held | {self.kind: tuple(own.model_copy(update=now) for own in held[self.kind])}

    def _stored(
        self, source: TableSource, rows: DataFrame, like: Batch, removes: bool
    ) -> dict[str, Batch]:
        """Read rows as those of ``like`` were, and store them."""
        request = replace(
            self.request,
            source=source.narrowed(rows),
            whole=dict.fromkeys(like.whole_ids, True) | dict.fromkeys(like.decimal_ids, False),
            dated=POSITIONS not in (like.guesses or ()),
            partial=True,
        )
        plan = replace(self.plan, **{self.kind: request})  # type: ignore[arg-type]
        flow = Flow(rows.sparkSession, plan, self.settings, self.writer.store)
        flow.read_trust() if self.kind == "trust" else flow.read_interactions()
        if not flow.tables[self.kind].tally.read:
            return {}
        found = {k: self.writer.batch(k, own, {}, removes) for k, own in flow.tables.items()}
        batch = found[self.kind]
        if _manner(batch) != _manner(like) or {*batch.decimal_ids} - {*like.decimal_ids}:
            raise CannotFollow("its columns, or how they are written, have changed")
        return found | {self.kind: batch.model_copy(update={"decimal_ids": like.decimal_ids})}


def _manner(batch: Batch) -> object:
    return batch.columns, batch.roles, batch.id_types, batch.whole_ids, batch.guesses


def _require_as_fresh(batches: Sequence[Batch], rows: int, max_rejected: float) -> None:
    """What only the whole table shows."""
    removed = sum(batch.rows for batch in batches if batch.removes)
    if (read := total(batches, "read")) != rows:
        raise CannotFollow(f"its changes come to {read:,} rows, and it has {rows:,}")
    if total(batches) <= 0 or total(batches, "rejected") > max_rejected * rows:
        raise CannotFollow("too few of its rows can be used")
    if len({event for batch in batches for event in batch.events}) > MAX_EVENTS:
        raise CannotFollow(f"it has come to over {MAX_EVENTS} kinds of event")
    if removed > min(max(rows // 4, _FEW_REMOVED), _MOST_REMOVED):
        raise CannotFollow(f"{removed:,} of the stored rows have been deleted or updated")


def reason(error: Exception) -> str:
    if isinstance(error, CannotFollow):
        return str(error)
    return f"its changes cannot be read: {' '.join(str(error).split())[:300]}"
