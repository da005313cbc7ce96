"""What the stages of one command share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any, Self, TypeVar

from pyspark.sql import DataFrame, SparkSession

from hashrec_spark.config import Config
from hashrec_spark.engine.base import Engine
from hashrec_spark.engine.choice import engine_for
from hashrec_spark.engine.packing import View
from hashrec_spark.engine.session import shares_local_disk, tuned
from hashrec_spark.engine.spaces import Relation
from hashrec_spark.errors import ConfigError, StoreError
from hashrec_spark.families import stored
from hashrec_spark.families.base import Parameters
from hashrec_spark.families.data import Data, prepare
from hashrec_spark.io.table import Table
from hashrec_spark.lists.filters import ALLOW, DENY
from hashrec_spark.tracking import Tracker
from hashrec_spark.warehouse.batches import read_batches, sources_of
from hashrec_spark.warehouse.block_store import DeltaBlockStore
from hashrec_spark.warehouse.records import Batch, Forgetting, Ingest, Lists, Model, Verdict, new_id
from hashrec_spark.warehouse.registry import Registry
from hashrec_spark.warehouse.warehouse import Warehouse

T = TypeVar("T")


class Run:
    """Opens the warehouse, and remembers what it has packed so that the next stage need not."""

    def __init__(self, config: Config, spark: SparkSession) -> None:
        if config.warehouse is None and not shares_local_disk(spark):
            raise ConfigError(
                "On a cluster, ./warehouse may be a different disk on each node. Give --warehouse "
                "a catalog.schema, a URI, or a path that every node shares."
            )
        self.config, self.spark = config, spark
        self.id = config.run_id or new_id()
        self.tracker = Tracker(config.mlflow, config.name, self.id)
        self.warehouse = Warehouse(spark, config.warehouse or "./warehouse", config.name)
        self._packed: dict[str, Data] = {}
        self.trained: dict[tuple[str, str], tuple[Data, Parameters]] = {}
        """Models that are still in memory, by their id and their ingest's."""
        self.chosen: Model | None = None
        self.made: Lists | None = None
        """The model and the lists of this command's earlier stages."""
        self.side_inputs: dict[str, DataFrame] = {}
        self._writes: list[Future[Any]] = []

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(tuned(self.spark))
            self.warehouse.prepare()
            self.registry = Registry(self.warehouse)
            self._forgettings = self.registry.all(Forgetting)
            self.engine = stack.enter_context(self.new_engine())
            self._writer = stack.enter_context(ThreadPoolExecutor(1))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._stack.close()
        if failure is None:
            self.settle()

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
        while self._writes:
            self._writes.pop(0).result()

    @property
    def overtaken_by_forget(self) -> bool:
        """Whether the registry, as last read, shows users forgotten since this run began."""
        return any(record not in self._forgettings for record in self.registry.all(Forgetting))

    def latest_ingest(self) -> Ingest:
        if ingest := self.registry.latest(Ingest, self.id):
            return ingest
        raise StoreError(
            f"Nothing has been ingested into {self.registry.table.location}. Run `hashrec ingest` "
            "first, with the same --warehouse."
        )

    def model_to_score(self) -> Model:
        """This run's; else the newest, if it awaits publication; else the current one."""
        model, pointer = self.chosen or self.registry.latest(Model, self.id), self.registry.current
        if model is None:
            raise StoreError(
                "There is no model yet. Run `hashrec train` first, with the same --warehouse."
            )
        if self.chosen or model.run_id == self.id or pointer is None:
            return model
        verdicts = [v for v in self.registry.all(Verdict) if v.model == model.id]
        refused = bool(verdicts and verdicts[-1].refusal)
        waiting = model.id > pointer.id and model.started_from == pointer.model and not refused
        return model if waiting else self.registry.get(Model, pointer.model)

    def rows(self, ingest: Ingest) -> tuple[DataFrame, DataFrame | None]:
        """Its interactions and its trust links."""
        return self._read(ingest, read_batches)

    def _read(
        self, ingest: Ingest, read: Callable[[Table, Sequence[Batch]], T]
    ) -> tuple[T, T | None]:
        table = self.warehouse.table
        with ThreadPoolExecutor() as pool:
            trust = pool.submit(read, table("trust"), ingest.trust) if ingest.trust else None
            rows = read(table("interactions"), ingest.interactions)
            return rows, trust.result() if trust else None

    def data(self, ingest: Ingest) -> Data:
        if ingest.id not in self._packed:
            self._packed[ingest.id] = prepare(
                self.engine, ingest.layout, *self._read(ingest, sources_of)
            )
        return self._packed[ingest.id]

    def load(
        self,
        model: Model,
        ingest: Ingest,
        extra: Mapping[str, Relation] | None = None,
        views: Mapping[str, View] | None = None,
    ) -> tuple[Data, Parameters]:
        """A model and an ingest, lined up with each other and with any side inputs."""
        if (model.id, ingest.id) in self.trained and set(extra or ()) <= {ALLOW, DENY}:
            data, parameters = self.trained[model.id, ingest.id]
            return data.marking(extra or {}), parameters
        relations = {
            **stored.relations(self._entities(model, ingest), model.arrays),
            **(extra or {}),
        }
        data = prepare(
            self.engine, ingest.layout, *self._read(ingest, sources_of), relations, views
        )
        return data, stored.load(data, model.arrays)

    def start_from(self, model: Model, ingest: Ingest) -> Parameters:
        """A model's rows for the ids of an ingest, to train on from."""
        return stored.load(self.data(ingest), model.arrays, self._entities(model, ingest))

    def _entities(self, model: Model, ingest: Ingest) -> stored.Select:
        if model.layout.names != ingest.layout.names:
            raise StoreError(
                f"Model {model.id} is of {', '.join(model.layout.names)}, but the ingest is of "
                f"{', '.join(ingest.layout.names)}. Train afresh, or use another name."
            )
        self.settle()
        return partial(self.warehouse.table("entities").source, [model.id])
