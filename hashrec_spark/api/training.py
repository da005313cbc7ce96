"""``hashrec train`` and ``hashrec update``."""

from __future__ import annotations

import hashlib
import json
import time
from typing import TypeVar

from hashrec_spark.api.run import Run
from hashrec_spark.config import validated
from hashrec_spark.errors import ConfigError, DataError, StoreError
from hashrec_spark.families import base, stored
from hashrec_spark.families.base import Fitted, Parameters, Trainer
from hashrec_spark.families.choice import family_of
from hashrec_spark.families.data import INTERACTIONS, Data
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.progress import log
from hashrec_spark.warehouse.records import Checkpoint, Ingest, Model, Publication

M = TypeVar("M", bound=Model)
_FIRST_CHECKPOINT = 60.0
_WORK_PER_CHECKPOINT = 25
_BYTES_A_SECOND = 20e6  # a low guess at a checkpoint's speed, until one has been timed


def train(run: Run) -> Model:
    ingest, current = run.latest_ingest(), run.registry.current_model
    family = family_of(ingest.layout)
    settings = run.config.model_settings(family.settings)
    warm = current if run.config.train.warm_start else None
    job = _Job(run, ingest, settings, current, "warm" if warm else "fresh", warm)
    if finished := job.earlier(Model):
        return finished
    if checkpoint := job.earlier(Checkpoint):
        log.info("Resuming from checkpoint %s", checkpoint.id)
    origin = checkpoint or warm
    data = run.data(ingest)
    trainer = family.trainer(data, settings, run.start_from(origin, ingest) if origin else None)
    return job.finish(data, base.train(trainer, _Checkpoints(job, data)))


def model_to_update(run: Run, ingest: Ingest) -> Model:
    """The current model, if this ingest can update it."""
    if (current := run.registry.current_model) is None:
        raise StoreError("There is no current model to update. Start with `hashrec run`.")
    before = run.registry.get(Ingest, current.ingest).counts[INTERACTIONS]
    if 2 * (now := ingest.counts[INTERACTIONS]) < before:
        raise DataError(
            f"An update needs whole histories, but the input has {now:,} interactions where the "
            f"model had {before:,}. To add new files to the earlier ones, use --append."
        )
    return current


def update(run: Run) -> Model:
    ingest = run.latest_ingest()
    current = model_to_update(run, ingest)
    family = family_of(current.layout)
    settings = validated(family.settings, current.settings)
    wanted = validated(family.settings, current.settings | run.config.model, "model")
    if differing := [key for key, value in wanted if value != getattr(settings, key)]:
        raise ConfigError(
            f"An update keeps the current model's settings, and model.{differing[0]} differs. "
            "Train afresh with `hashrec run`."
        )
    job = _Job(run, ingest, settings, current, "update", current)
    if finished := job.earlier(Model):
        return finished
    data = run.data(ingest)
    fitted = family.fold_in(data, settings, run.start_from(current, ingest))
    log.info(
        "%s", ", ".join(f"{n:,} {what.replace('_', ' ')}" for what, n in fitted.figures.items())
    )
    return job.finish(data, fitted)


class _Job:
    """The making of one model."""

    def __init__(
        self,
        run: Run,
        ingest: Ingest,
        settings: ModelSettings,
        current: Model | None,
        method: str,
        origin: Model | None,
    ) -> None:
        self.run, self.ingest, self.settings = run, ingest, settings
        self.started_from = current.id if current else None
        described = [
            [batch.id for batch in ingest.batches],
            ingest.layout.values,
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
        if found and kind is Model:
            log.info("Model %s is already trained on these rows and settings", found[-1].id)
            self.run.chosen = found[-1]
        return found[-1] if found else None

    def record(self, kind: type[M], fitted: Fitted) -> M:
        return kind(
            run_id=self.run.id,
            ingest=self.ingest.id,
            started_from=self.started_from,
            family=family_of(self.ingest.layout).name,
            settings=self.settings.model_dump(),
            layout=self.ingest.layout,
            fingerprint=self.fingerprint,
            arrays=stored.describe(fitted.parameters),
            figures=fitted.figures,
        )

    def write(self, record: Model, data: Data, parameters: Parameters) -> None:
        rows = stored.to_rows(data, parameters)
        self.run.warehouse.table("entities").add_version(record.id, rows)
        self.run.registry.add(record)

    def finish(self, data: Data, fitted: Fitted) -> Model:
        record = self.run.chosen = self.record(Model, fitted)
        self.run.registry.expect(record)
        self.run.later(self.write, record, data, fitted.parameters)
        self.run.trained[record.id, self.ingest.id] = data, fitted.parameters
        return record


class _Checkpoints:
    """Called after each iteration. Saves often enough to matter, and rarely enough not to."""

    def __init__(self, job: _Job, data: Data) -> None:
        self.job, self.data = job, data
        self.since, self.cost = time.monotonic(), 0.0

    def __call__(self, trainer: Trainer) -> None:
        run, started = self.job.run, time.monotonic()
        state = trainer.parameters()
        cost = (
            self.cost or 2 + sum(rows.nbytes for rows in state.entities.values()) / _BYTES_A_SECOND
        )
        interval = run.config.train.checkpoint_seconds
        if interval is None:
            interval = max(_FIRST_CHECKPOINT, _WORK_PER_CHECKPOINT * cost)
        if started - self.since < interval:
            return
        run.settle()
        record = self.job.record(Checkpoint, Fitted(state, {}))
        self.job.write(record, self.data, state)
        log.info("Saved checkpoint %s", record.id)
        self.since = time.monotonic()
        self.cost = self.since - started
