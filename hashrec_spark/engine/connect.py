"""The engine on Spark Connect: blocks are rows of a table, mapped with ``mapInArrow``."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import Any, Protocol, cast

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from hashrec_spark.engine import blobs, shipping
from hashrec_spark.engine.base import Blocks, Engine, Labels, R, Reader, T
from hashrec_spark.engine.settings import EngineSettings
from hashrec_spark.engine.shipping import JOINED, OWN, SCHEMA, Pickled, Shipment, integers
from hashrec_spark.engine.sources import Source
from hashrec_spark.engine.tasks import Task

MOST_SHARED_USERS = 250_000
"""Whatever is shared crosses the network to the client and back, in every iteration."""
_FRAGMENT = 2**23


class BlockStore(Protocol):
    def put(self, rows: DataFrame) -> DataFrame:
        """Compute the rows now, and return a frame that reads them back."""
        ...

    def release(self) -> None: ...


class ConnectEngine(Engine):
    """Without a store, blocks are local checkpoints, which go when nothing refers to them."""

    def __init__(
        self, spark: SparkSession, settings: EngineSettings, store: BlockStore | None
    ) -> None:
        super().__init__(settings)
        self.spark, self.store = spark, store
        self.most_shared_users = min(self.most_shared_users, MOST_SHARED_USERS)
        if store:
            self.held.add(store)

    @property
    def cores(self) -> int:
        """A range has a partition for each."""
        numbers = self.spark.range(2**12).select(F.spark_partition_id())
        return len(pc.unique(numbers.toArrow().column(0)))

    def share(self, value: T) -> Pickled[T]:
        return Pickled(blobs.dumps(value))

    def scan(self, sources: Sequence[tuple[Source, Reader[T]]]) -> Blocks[T]:
        frames = cast("Sequence[tuple[DataFrame, Reader[T]]]", sources)  # it has no local disk
        rows = blobs.scan(frames).select(F.spark_partition_id().alias("number"), "blob")
        return _Blocks(self, (), rows, keep=True)

    def _given(self, values: Sequence[T], labels: Labels) -> Blocks[T]:
        numbers = self.spark.range(len(values)).select(F.col("id").cast("int").alias("number"))
        rows = numbers.withColumn("blob", F.lit(blobs.dumps(None)))
        return _Given(self, labels, rows, values)

    def fits_a_udf(self, function: object) -> bool:
        return super().fits_a_udf(function) and not shipping.too_large(function)

    def put(self, rows: DataFrame) -> DataFrame:
        return self.store.put(rows) if self.store else rows.localCheckpoint()

    def uploaded(self, value: Pickled[Any]) -> DataFrame:
        if value.rows is None:
            size, blob = min(_FRAGMENT, shipping.REQUEST_BYTES), value.blob
            starts, step = range(0, len(blob), size), shipping.REQUEST_BYTES // size
            requests = (
                pa.Table.from_batches(
                    shipping.batch(start // size, blob[start : start + size])
                    for start in starts[first : first + step]
                )
                for first in range(0, len(starts), step)
            )
            value.rows = _union(self.put(self.spark.createDataFrame(t, SCHEMA)) for t in requests)
        return value.rows


class _Blocks(Blocks[T]):
    engine: ConnectEngine

    def __init__(
        self,
        engine: ConnectEngine,
        labels: Labels,
        rows: DataFrame,
        keep: bool = False,
        placed: bool = True,
    ) -> None:
        """Unless ``placed``, the rows are still in the tasks that sent them."""
        super().__init__(engine, labels)
        self._source, self._keep, self._placed = rows, keep, placed

    @cached_property
    def rows(self) -> DataFrame:
        return self.engine.put(self._source) if self._keep else self._source

    @cached_property
    def count(self) -> int:
        """One partition of the input may have given many blocks."""
        if self.labels:
            return len(self.labels)
        found = self.rows.agg(F.greatest(F.count("*"), F.max("number") + 1, F.lit(1)))
        return int(found.collect()[0][0])

    def union(self, other: Blocks[R]) -> Blocks[T | R]:
        assert isinstance(other, _Blocks)
        return _Blocks(self.engine, (), self.rows.union(other.rows))

    def release(self) -> None:
        """What has been stored is cleared in one commit, when the engine closes."""
        self._keep = False

    def _collect(self, task: Task, waves: int, only: int | None = None) -> Iterator[Any]:
        def step(number: int, value: Any) -> Iterator[pa.RecordBatch]:
            for result in task.step(number, value):
                for fragment in blobs.fragments(result, _FRAGMENT):
                    yield shipping.batch(number, fragment)

        chosen = [None if only is None else range(only, only + 1)]
        if waves > 1:
            self._keep = self._placed  # or each wave would make all the blocks again
            wave = max(1, self.count // waves)
            chosen = [range(first, first + wave) for first in range(0, self.count, wave)]
        for numbers in chosen:
            found = self._frame(replace(task, step=step), numbers=numbers).toArrow()
            # The sort is stable, so a result's fragments stay in order.
            yield from blobs.unpickled(found.sort_by("number").to_batches())

    def _derive(self, task: Task) -> Blocks[Any]:
        return _Blocks(self.engine, self.labels, self._numbered(task), keep=True)

    def _send(self, task: Task, labels: Labels, settled: bool) -> Blocks[Any]:
        return _Blocks(self.engine, labels, self._numbered(task), keep=settled, placed=settled)

    def _numbered(self, task: Task) -> DataFrame:
        return self._frame(replace(task, step=partial(_as_rows, task.step)))

    def _frame(
        self, task: Task, schema: StructType | str = SCHEMA, numbers: range | None = None
    ) -> DataFrame:
        shipment = Shipment(task)
        rows = [_from(self.rows, OWN)]
        for origin, beside in enumerate(task.besides):
            theirs = cast("_Blocks[Any]", beside.blocks)
            if any(targets := beside.targets(self.labels)):
                number = F.explode(integers(targets)[F.col("number")]).alias("number")
                rows.append(_from(theirs.rows.select(number, "blob"), origin))
        if numbers:
            rows = [own.where(F.col("number").between(numbers[0], numbers[-1])) for own in rows]
        if len(rows) > 1 or shipment.large or not self._placed:
            rows = [self._shuffled(_union(rows), shipment.large)]
        # Told the schema, the client does not send the server the whole plan to ask for it.
        return rows[0].to(JOINED).mapInArrow(partial(shipping.run, shipment.function), schema)

    def _shuffled(self, rows: DataFrame, large: list[Pickled[Any]]) -> DataFrame:
        """Each task gets a copy of the large values, so with any it takes several blocks."""
        tasks = self.engine.tasks(self.count) if large else self.count
        keys = integers(shipping.partition_keys(tasks))
        parts = [rows.withColumn("key", keys[F.col("number") % tasks])]
        for origin, value in enumerate(large):
            pieces = self.engine.uploaded(value).withColumn("number", F.col("number") - OWN)
            parts.append(_from(pieces, origin).withColumn("key", F.explode(keys)))
        placed = _union(parts).repartition(tasks, "key").drop("key")
        return placed.sortWithinPartitions("number", "origin")


class _Given(_Blocks[T]):
    """The values are in the function, and the rows hold only their numbers."""

    def __init__(
        self, engine: ConnectEngine, labels: Labels, rows: DataFrame, values: Sequence[T]
    ) -> None:
        super().__init__(engine, labels, rows)
        self.rows, self._values = rows, values

    def _frame(
        self, task: Task, schema: StructType | str = SCHEMA, numbers: range | None = None
    ) -> DataFrame:
        values, step = self._values, task.step
        return super()._frame(replace(task, step=lambda n, _: step(n, values[n])), schema, numbers)


def _as_rows(step: Callable[[int, Any], Any], number: int, value: Any) -> Iterator[pa.RecordBatch]:
    return (shipping.batch(target, blobs.dumps(made)) for target, made in step(number, value))


def _from(rows: DataFrame, origin: int) -> DataFrame:
    return rows.select("number", F.lit(origin).alias("origin"), "blob")


def _union(frames: Iterable[DataFrame]) -> DataFrame:
    return reduce(lambda a, b: a.union(b), frames)
