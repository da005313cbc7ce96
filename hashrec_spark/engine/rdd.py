"""The engine on classic Spark: cached RDDs of blocks, ``mapPartitions`` and broadcasts."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import chain
from typing import Any, cast

import pyarrow as pa
from pyspark import RDD, Broadcast, StorageLevel
from pyspark.sql import DataFrame, SparkSession

from hashrec_spark.arrays import realigned
from hashrec_spark.engine import blobs
from hashrec_spark.engine.base import Blocks, Engine, Held, Labels, R, Reader, Shared, T
from hashrec_spark.engine.session import is_narrow, unmeasured
from hashrec_spark.engine.settings import EngineSettings
from hashrec_spark.engine.sources import ParquetFiles, Piece, Source
from hashrec_spark.engine.tasks import Row, Task, cut_task_overhead, referred
from hashrec_spark.engine.threads import thread_pool

_FRAGMENT = 1024
"""Spark 3.5 ends an Arrow batch by its rows alone, 200,000 of them, so a row must be short."""


class RddEngine(Engine):
    def __init__(self, spark: SparkSession, settings: EngineSettings) -> None:
        super().__init__(settings)
        self.spark = spark
        self.context = spark.sparkContext
        conf = self.context._jsc.sc().conf()
        if most := conf.getSizeAsBytes("spark.driver.maxResultSize", "1g"):
            self.wave_bytes = min(self.wave_bytes, most // 2)

    @property
    def cores(self) -> int:
        return self.context.defaultParallelism

    def share(self, value: T) -> _Broadcast[T]:
        if not self.context._encryption_enabled:
            return _Broadcast(self.context.broadcast(value), True, self.held)
        # PySpark's encrypting stream takes bytes but no array's buffer, and its driver waits for
        # all of a value to be sent before it reads any back.
        broadcast: Broadcast[Any] = self.context.broadcast(_AsBytes(value))
        broadcast._value = value
        return _Broadcast(broadcast, False, self.held)

    def scan(self, sources: Sequence[tuple[Source, Reader[T]]]) -> Blocks[T]:
        readers = [(source, partial(_as_rows, read)) for source, read in sources]
        frames = [(s, read) for s, read in readers if not isinstance(s, ParquetFiles)]
        parts: list[RDD[Row]] = []
        with thread_pool(self.spark) as pool:  # to plan a scan is mostly to wait for a table's log
            for narrow in (True, False):  # which are planned under different settings
                alike = [own for own in frames if is_narrow(own[0]) == narrow]
                parts += pool.map(lambda own: self._scanned(*own), alike)
        pieces = [
            partial(_read_piece, source, read, piece)
            for source, read in readers
            if isinstance(source, ParquetFiles)
            for piece in source.pieces(self.cores)
        ]
        if pieces or not parts:
            calls = self.context.parallelize(range(len(pieces)), max(len(pieces), 1))
            parts.append(calls.flatMap(lambda number: chain.from_iterable(pieces[number]())))
        return _Blocks(self, (), _joined(parts)).cached()

    def _scanned(self, frame: DataFrame, read: Reader[list[Row]]) -> RDD[Row]:
        """Each blob is a pickled list, which is all that the JVM holds of any RDD of Python's.
        ``DataFrame.rdd`` would turn it into text and back, and take another Python task."""
        binary = cast("Any", self.context._jvm).org.apache.spark.sql.Encoders.BINARY()
        with unmeasured(self.spark, frame):  # an RDD keeps the settings that it was made under
            rows = getattr(blobs.scan([(frame, read)])._jdf, "as")(binary)
            return RDD(rows.javaRDD(), self.context)

    def _given(self, values: Sequence[T], labels: Labels) -> Blocks[T]:
        return _Given(self, labels, values)

    def tasks(self, blocks: int) -> int:
        """A cluster may grow, and only does if tasks wait. Arrays that are apart come by block."""
        local = (self.context.master or "").partition("[")[0] == "local"
        return super().tasks(blocks) if local and not self.keeps_apart else max(blocks, 1)

    def close(self) -> None:
        for held in self.held:
            if isinstance(held, _Broadcast):
                held.in_lineage = False
        super().close()


class _AsBytes:
    def __init__(self, value: object) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (blobs.dumps(self.value),)


class _Broadcast(Shared[T]):
    def __init__(
        self, broadcast: Broadcast[T], on_disk: bool, held: set[Held] | None = None
    ) -> None:
        """With I/O encryption it is not ``on_disk``, and so cannot be read a second time."""
        self._broadcast, self._on_disk = broadcast, on_disk
        self._held = set() if held is None else held
        self._held.add(self)
        self.in_lineage = False
        """Whether blocks that are lost would need it. It then lasts as long as the engine."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Broadcast, (self._broadcast, self._on_disk)

    def load(self, keep: bool = True) -> T:
        value = self._broadcast.value
        if keep:
            value = self._broadcast._value = realigned(value)
        elif self._on_disk:
            vars(self._broadcast).pop("_value", None)
        return value

    def release(self) -> None:
        vars(self._broadcast).pop("_value", None)
        # Nor may it be unpersisted: an executor that needed it again would look for a deleted file.
        if self in self._held and not self.in_lineage:
            self._held.remove(self)
            self._broadcast.destroy()


class _Blocks(Blocks[T]):
    engine: RddEngine

    def __init__(self, engine: RddEngine, labels: Labels, rdd: RDD[Row]) -> None:
        super().__init__(engine, labels)
        self.rdd = rdd

    @property
    def count(self) -> int:
        return len(self.labels) or self.rdd.getNumPartitions()

    def cached(self) -> _Blocks[T]:
        # The blocks are bytes already. Serialised, they would be decompressed again on every pass.
        self.rdd.persist(StorageLevel.MEMORY_AND_DISK_DESER)
        self.engine.held.add(self)
        return self

    def union(self, other: Blocks[R]) -> Blocks[T | R]:
        assert isinstance(other, _Blocks)
        return _Blocks(self.engine, (), self.rdd.union(other.rdd))

    def release(self) -> None:
        if self.rdd.is_cached:
            self.engine.held.discard(self)
            self.rdd.unpersist()

    def _collect(self, task: Task, waves: int, only: int | None = None) -> Iterator[Any]:
        results = self._run(task)
        tasks = range(results.getNumPartitions()) if only is None else [only]
        wave = max(1, len(tasks) // waves)
        for first in range(0, len(tasks), wave):
            yield from self.engine.context.runJob(results, iter, list(tasks[first : first + wave]))

    def _derive(self, task: Task) -> Blocks[Any]:
        rdd = self._run(task).mapValues(lambda value: ("", value))
        if self.labels and (tasks := self.engine.tasks(self.count)) < rdd.getNumPartitions():
            rdd = rdd.coalesce(tasks)
        return _Blocks(self.engine, self.labels, rdd).cached()

    def _send(self, task: Task, labels: Labels, settled: bool) -> Blocks[Any]:
        sent: _Blocks[Any] = _Blocks(self.engine, labels, self.rdd)
        tag = sent.tag
        pieces = self._run(task).map(lambda piece: (piece[0], (tag, piece[1])))
        sent.rdd = pieces.partitionBy(len(labels), int)
        if settled and self.engine.keeps_apart:
            for shared in referred(task, _Broadcast):
                shared.in_lineage = True
            # Spark deletes the last iteration's shuffle files only once the driver has collected.
            self.engine.context._jvm.System.gc()  # type: ignore[union-attr]
        return sent

    def _frame(self, task: Task, schema: str) -> DataFrame:
        rows = self._run(task).flatMap(lambda batch: zip(blobs.fragments(batch, _FRAGMENT)))
        frame = self.engine.spark.createDataFrame(rows, blobs.SCHEMA, verifySchema=False)
        return frame.mapInArrow(blobs.unpickled, schema)

    def _run(self, task: Task) -> RDD[Any]:
        besides = self._besides(task)
        own = _joined([*besides, self.rdd.partitionBy(self.count, int)]) if besides else self.rdd
        return own.mapPartitions(partial(_run, task), preservesPartitioning=True)

    def _besides(self, task: Task) -> list[RDD[Row]]:
        """Those that have something for these blocks, with a partition for each block."""
        found = []
        for beside in task.besides:
            theirs = cast("_Blocks[Any]", beside.blocks)
            if theirs.labels == self.labels:
                found.append(theirs.rdd)
            elif any(targets := beside.targets(self.labels)):
                copies = theirs.rdd.flatMap(partial(_readdressed, targets))
                found.append(copies.partitionBy(self.count, int))
        return found


class _Given(_Blocks[T]):
    """The values are in the function, so joining them with others takes no shuffle."""

    def __init__(self, engine: RddEngine, labels: Labels, values: Sequence[T]) -> None:
        self._rows = [(number, ("", value)) for number, value in enumerate(values)]
        super().__init__(
            engine, labels, engine.context.parallelize(self._rows, engine.tasks(len(values)))
        )

    def _run(self, task: Task) -> RDD[Any]:
        if not (besides := self._besides(task)):
            return super()._run(task)
        own = self._rows
        return _joined(besides).mapPartitionsWithIndex(
            lambda number, rows: _run(task, chain(rows, [own[number]])), preservesPartitioning=True
        )


def _joined(rdds: list[RDD[Row]]) -> RDD[Row]:
    """A union of RDDs with one partitioner lays their partitions end to end, with no shuffle.

    All hold lists of pickles, which ``RDD.union`` would pass through Python once more to make sure.
    """
    joined: RDD[Row] = RDD(reduce(lambda a, b: a.union(b), (r._jrdd for r in rdds)), rdds[0].ctx)
    joined.partitioner = rdds[0].partitioner
    return joined


def _readdressed(targets: list[list[int]], row: Row) -> list[Row]:
    return [(number, row[1]) for number in targets[row[0]]]


def _as_rows(read: Reader[T], batches: Iterator[pa.RecordBatch]) -> Iterator[list[Row]]:
    return ([(0, ("", value))] for value in read(batches))


def _read_piece(files: ParquetFiles, read: Reader[T], piece: Piece) -> Iterable[T]:
    return read(files.batches(piece))


def _run(task: Task, rows: Iterable[Row]) -> Iterator[Any]:
    yield from task(rows)
    cut_task_overhead()
