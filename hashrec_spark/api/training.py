"""``hashrec train``, and the storing of a model."""

from __future__ import annotations

import hashlib
import json
import time
from typing import Any, TypeVar

from hashrec_spark.api.run import FIRST_CHECKPOINT, Run
from hashrec_spark.families.choice import family_of
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.model.model import Model
from hashrec_spark.progress import log
from hashrec_spark.warehouse.forgotten import Forgotten
from hashrec_spark.warehouse.records import Checkpoint, ModelRecord, Publication
from hashrec_spark.warehouse.snapshots import Ingest

M = TypeVar("M", bound=ModelRecord)
_WORK_PER_CHECKPOINT = 25
_BYTES_A_SECOND = 20e6  # a low guess at a checkpoint's speed, until one has been timed


def train(run: Run) -> ModelRecord:
    ingest, current = run.latest_ingest(), run.registry.current_model
    settings = run.config.model_settings(family_of(ingest.layout).settings)
    warm = current if run.config.train.warm_start else None
    job = Job(run, ingest, settings, current, "warm" if warm else "fresh", warm)
    if finished := job.earlier(ModelRecord):
        return finished
    if checkpoint := job.earlier(Checkpoint):
        log.info("Resuming from checkpoint %s", checkpoint.id)
    origin = checkpoint or warm
    start = run.stored(origin) if origin else None
    return job.finish(Model.fit(run.data(ingest), settings, start, _Checkpoints(job)))


def adopt(run: Run, model: Model) -> ModelRecord:
    """Store a model that was trained elsewhere on the rows of the latest ingest."""
    job = Job(run, run.latest_ingest(), model.settings, run.registry.current_model, run.id, None)
    run.chosen = job.store(ModelRecord, model, foreign=True)
    return run.chosen


class Job:
    """The making of one model."""

    def __init__(
        self,
        run: Run,
        ingest: Ingest,
        settings: ModelSettings,
        current: ModelRecord | None,
        method: str,
        origin: ModelRecord | None,
    ) -> None:
        self.run, self.ingest, self.settings = run, ingest, settings
        self.started_from = current.id if current else None
        described = [
            [batch.id for batch in ingest.batches],
            [ingest.layout.values, ingest.layout.goal, ingest.layout.since],
            settings.model_dump(),
            run.config.engine.block_size,
            method,
            origin and origin.id,
            self.started_from,
        ]
        self.fingerprint = hashlib.sha256(json.dumps(described).encode()).hexdigest()

    def earlier(self, kind: type[M]) -> M | None:
        """What a broken run of this same job left."""
        registry = self.run.registry
        published = {pointer.model for pointer in registry.all(Publication)}
        found = [
            record
            for record in registry.all(kind)
            if record.fingerprint == self.fingerprint
            and record.id not in published
            and (kind is Checkpoint or self.run.config.run_id in (None, record.run_id))
        ]
        if found and kind is ModelRecord:
            log.info("Model %s is already trained on these rows and settings", found[-1].id)
            self.run.chosen = found[-1]
        return found[-1] if found else None

    def store(self, kind: type[M], model: Model, foreign: bool = False, **fields: Any) -> M:
        """A ``foreign`` model may have learned users who are forgotten here."""
        run = self.run
        if not (self.ingest.counts or "counts" in fields):
            fields["counts"] = model.data.counts
        record = kind(
            **dict(model.describe()),
            run_id=run.id,
            ingest=self.ingest.id,
            started_from=self.started_from,
            fingerprint=self.fingerprint,
            **fields,
        )
        table = run.warehouse.table("entities")
        run.later(lambda: table.add_version(record.id, model.rows()))
        if foreign and (forgotten := Forgotten(run.warehouse)).table.exists():
            run.later(forgotten.erase, run.transaction.user_keys)
        run.record(record)
        return record

    def finish(self, model: Model, **fields: Any) -> ModelRecord:
        record = self.run.chosen = self.store(ModelRecord, model, **fields)
        self.run.trained[record.id, self.ingest.id] = model
        return record


class _Checkpoints:
    """Called after each iteration. Saves often enough to matter, and rarely enough not to."""

    def __init__(self, job: Job) -> None:
        self.job, self.since, self.cost = job, time.monotonic(), 0.0

    def __call__(self, state: Model) -> None:
        run, started = self.job.run, time.monotonic()
        size = sum(rows.nbytes for rows in state.parameters.entities.values())
        interval = run.config.train.checkpoint_seconds
        if interval is None:
            cost = self.cost or 2 + size / _BYTES_A_SECOND
            interval = max(FIRST_CHECKPOINT, _WORK_PER_CHECKPOINT * cost)
        if started - self.since < interval:
            return
        record = self.job.store(Checkpoint, state)
        run.commit()
        log.info("Saved checkpoint %s", record.id)
        self.since = time.monotonic()
        self.cost = self.since - started
