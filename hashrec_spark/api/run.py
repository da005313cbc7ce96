"""What the stages of one command share."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, Self

import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from hashrec_spark.config import Config
from hashrec_spark.engine.base import Engine
from hashrec_spark.engine.choice import engine_for
from hashrec_spark.engine.packing import View
from hashrec_spark.engine.session import shares_local_disk, tuned
from hashrec_spark.engine.sources import Source
from hashrec_spark.engine.spaces import Relation
from hashrec_spark.engine.threads import thread_pool
from hashrec_spark.errors import ConfigError, StoreError
from hashrec_spark.families.data import Data, prepare
from hashrec_spark.layout import USER
from hashrec_spark.model.format import Stored
from hashrec_spark.model.model import Model
from hashrec_spark.tracking import Tracker
from hashrec_spark.warehouse.batches import read_table, sources_of
from hashrec_spark.warehouse.block_store import DeltaBlockStore
from hashrec_spark.warehouse.layers import select_entities
from hashrec_spark.warehouse.records import Lists, ModelRecord, Verdict
from hashrec_spark.warehouse.registry import Registry
from hashrec_spark.warehouse.snapshots import Ingest
from hashrec_spark.warehouse.transaction import Transaction
from hashrec_spark.warehouse.versions import Record, new_id
from hashrec_spark.warehouse.warehouse import Warehouse

FIRST_CHECKPOINT = 60.0
"""Less work than this many seconds is cheaper to do again after a kill than to commit each time."""


class Run:
    """Opens the warehouse, and remembers what it has packed so that the next stage need not."""

    def __init__(
        self, config: Config, spark: SparkSession, frames: Mapping[str, DataFrame] | None = None
    ) -> None:
        """``frames`` stand in for the locations of their names, such as ``items`` or ``deny``."""
        if config.warehouse is None and not shares_local_disk(spark):
            raise ConfigError(
                "On a cluster, ./warehouse may be a different disk on each node. Give --warehouse "
                "a catalog.schema, a URI, or a path that every node shares."
            )
        self.config, self.spark, self.frames = config, spark, dict(frames or {})
        self.id = config.run_id or new_id()
        self.tracker = Tracker(config.mlflow, config.name, self.id)
        self.warehouse = Warehouse(spark, config.warehouse or "./warehouse", config.name)
        self._packed: dict[str, Data] = {}
        self.trained: dict[tuple[str, str], Model] = {}
        """Models that are still in memory, by their id and their ingest's."""
        self.chosen: ModelRecord | None = None
        self.made: Lists | None = None
        """The model and the lists of this command's earlier stages."""
        self.continued: Lists | None = None
        """The published lists whose rules this command inherits."""
        self.ranked: list[str] | None = None
        """If set, only these users' lists are made, and the others stay as in ``continued``."""
        self.health: dict[str, Any] = {}
        """The row of the table ``health`` for the lists that this command publishes."""
        self.provisional: Record | None = None
        """A record that is dropped if the command fails."""
        self._writes: list[Future[Any]] = []
        self._saved = time.monotonic()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(tuned(self.spark))
            self.warehouse.prepare()
            self.registry = Registry(self.warehouse)
            self.transaction = Transaction(self.registry, self.id)
            self.engine = stack.enter_context(self.new_engine())
            self._writer = stack.enter_context(thread_pool(self.spark, 1))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        """What a failed command has finished is recorded too, so that the next can go on."""
        with self._stack:
            if failure is None:
                self.commit()
                return
            with suppress(Exception):
                self.settle()
            with suppress(Exception):  # the first failure is the one to report
                ready = self.transaction.ready
                ready[:] = [record for record in ready if record is not self.provisional]
                self.registry.refresh()
                self.transaction.erase_if_overtaken()
                self.commit()

    def new_engine(self) -> Engine:
        return engine_for(self.spark, self.config.engine, DeltaBlockStore(self.warehouse))

    def later(self, write: Callable[..., object], *arguments: Any) -> None:
        """Write while the next work starts. A commit mostly waits on one thread of the driver."""
        earlier = list(self._writes)

        def in_turn() -> None:
            for future in earlier:
                future.result()
            write(*arguments)

        self._writes.append(self._writer.submit(in_turn))

    def settle(self) -> None:
        """Wait for what ``later`` was given."""
        writes, self._writes = self._writes, []
        if writes:
            writes[-1].result()

    def record(self, record: Record) -> None:
        """Commit this once its rows are written: with the run's other records, or at once if much
        work rests on it."""
        self.registry.expect(record)
        self.later(self.transaction.ready.append, record)
        interval = self.config.train.checkpoint_seconds
        if time.monotonic() - self._saved >= (FIRST_CHECKPOINT if interval is None else interval):
            self._saved = time.monotonic()
            self.later(self.transaction.commit)

    def commit(
        self, decide: Callable[[], Sequence[Record]] = tuple, keep: int | None = None
    ) -> int:
        self.settle()
        self._saved = time.monotonic()
        if self.transaction.ready or keep is not None:
            return self.transaction.commit(decide, keep)
        return 0

    def latest_ingest(self) -> Ingest:
        if ingest := self.registry.latest(Ingest, self.id):
            return ingest
        raise StoreError(
            f"Nothing has been ingested into {self.registry.table.location}. Run `hashrec ingest` "
            "first, with the same --warehouse."
        )

    def model_to_score(self) -> ModelRecord:
        """This run's; else the newest, if it awaits publication; else the current one."""
        model = self.chosen or self.registry.latest(ModelRecord, self.id)
        pointer = self.registry.current
        if model is None:
            raise StoreError(
                "There is no model yet. Run `hashrec train` first, with the same --warehouse."
            )
        if self.chosen or model.run_id == self.id or pointer is None:
            return model
        verdicts = [v for v in self.registry.all(Verdict) if v.model == model.id]
        refused = verdicts and verdicts[-1].refusal and self.config.gate.enabled is not False
        waiting = model.id > pointer.id and model.started_from == pointer.model and not refused
        return model if waiting else self.registry.get(ModelRecord, pointer.model)

    def rows(self, ingest: Ingest) -> tuple[DataFrame, DataFrame | None]:
        """Its interactions and its trust links."""
        rows, trust = (read_table(self.warehouse, ingest, k) for k in ("interactions", "trust"))
        assert rows is not None
        return rows, trust

    def entity_tables(self, ingest: Ingest) -> tuple[DataFrame | None, DataFrame | None]:
        """Its items and its profiles."""
        items, profiles = (read_table(self.warehouse, ingest, k) for k in ("items", "profiles"))
        return items, profiles

    def data(self, ingest: Ingest) -> Data:
        if ingest.id not in self._packed:
            self._packed[ingest.id] = self.pack(ingest)
        return self._packed[ingest.id]

    def pack(
        self,
        ingest: Ingest,
        extra: Mapping[str, Relation] | None = None,
        views: Mapping[str, View] | None = None,
    ) -> Data:
        def sources(kind: str) -> list[Source]:
            batches = getattr(ingest, kind)
            return sources_of(self.warehouse.table(kind), batches) if batches else []

        kinds = ("items", "profiles", "guests")
        with thread_pool(self.spark) as pool:  # opening a table is mostly waiting
            frames = pool.map(partial(read_table, self.warehouse, ingest), kinds)
            rows, trust = pool.map(sources, ("interactions", "trust"))
        tables = dict(zip(kinds, frames, strict=True))
        return prepare(self.engine, ingest.layout, rows, trust or None, extra, views, **tables)

    def stored(self, model: ModelRecord) -> Stored:
        self.settle()
        return Stored(model, partial(select_entities, self.warehouse, model))

    def counts(self, model: ModelRecord, ingest: Ingest | None = None) -> dict[str, int]:
        """The entities of that ingest or the model's. An update's ingest has not counted them."""
        own = self.registry.get(Ingest, model.ingest)
        return (ingest or own).counts or model.counts or own.counts

    def users(self, ids: Sequence[str]) -> DataFrame:
        """From pandas, since Spark then needs no Python worker each time that it reads them."""
        rows = pd.DataFrame({USER: ids}, dtype=object)
        return self.spark.createDataFrame(rows, f"{USER} string").coalesce(1)
