"""The engine on classic Spark: cached RDDs of blocks, ``mapPartitions`` and broadcasts."""

from __future__ import annotations

import gc
import pickle
import sys
import zipimport
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial, reduce
from typing import Any, Generic

import pyarrow as pa
from pyspark import RDD, Broadcast, StorageLevel
from pyspark.sql import DataFrame, SparkSession

from hashrec_spark.engine import blobs
from hashrec_spark.engine.base import Blocks, Engine, Held, R, Reader, T, one_thread
from hashrec_spark.engine.session import unmeasured
from hashrec_spark.engine.settings import EngineSettings
from hashrec_spark.engine.sources import ParquetFiles, Piece, Source

_BLOCKS_A_TASK = 8


class RddEngine(Engine):
    def __init__(self, spark: SparkSession, settings: EngineSettings) -> None:
        super().__init__(settings)
        self.spark = spark
        self.context = spark.sparkContext

    def share(self, value: T) -> _Broadcast[T]:
        return _Broadcast(self.context.broadcast(value), self.held)

    def scan(self, sources: Sequence[tuple[Source, Reader[T]]]) -> Blocks[T]:
        frames = [(s, read) for s, read in sources if not isinstance(s, ParquetFiles)]
        pieces = [
            partial(_read_piece, source, read, piece)
            for source, read in sources
            if isinstance(source, ParquetFiles)
            for piece in source.pieces(self.context.defaultParallelism)
        ]
        parts = [self._scanned(*source) for source in frames]
        if pieces or not frames:
            calls = self.context.parallelize(range(len(pieces)), max(len(pieces), 1))
            parts.append(calls.mapPartitions(partial(_run, lambda number: pieces[number]())))
        rdd = reduce(RDD.union, parts)
        return _Cached(self, rdd, rdd.getNumPartitions())

    def _scanned(self, frame: DataFrame, read: Reader[T]) -> RDD[T]:
        with unmeasured(self.spark, frame):  # an RDD keeps the settings that it was made under
            return blobs.scan([(frame, read)]).rdd.map(lambda row: pickle.loads(row[0]))

    def spread(self, values: Sequence[T]) -> Blocks[T]:
        return _Cached(self, self.context.parallelize(values, self.tasks(len(values))), len(values))

    def tasks(self, blocks: int) -> int:
        """Every task has a fixed cost, so each core gets one, of several blocks, where it can."""
        cores = self.context.defaultParallelism
        return max(1, min(blocks, -(-blocks // (cores * _BLOCKS_A_TASK)) * cores))


class _Broadcast(Generic[T]):
    def __init__(self, broadcast: Broadcast[T], held: set[Held] | None = None) -> None:
        self._broadcast = broadcast
        self._held = set() if held is None else held
        self._held.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Broadcast, (self._broadcast,)

    def load(self, keep: bool = True) -> T:
        value = self._broadcast.value
        if not keep:
            del self._broadcast._value
        return value

    def release(self) -> None:
        if self in self._held:
            self._held.remove(self)
            self._broadcast.destroy()


class _Cached(Blocks[T]):
    def __init__(self, engine: RddEngine, rdd: RDD[T], count: int) -> None:
        self._engine = engine
        # The blocks are bytes already. Serialised, they would be decompressed again on every pass.
        self._rdd = rdd.persist(StorageLevel.MEMORY_AND_DISK_DESER)
        self.count = count
        engine.held.add(self)

    def map(self, function: Callable[[T], R], result_bytes: int = 0) -> Iterator[R]:
        context, tasks = self._engine.context, self._rdd.getNumPartitions()
        wave = max(context.defaultParallelism, tasks * self._engine.budget // max(result_bytes, 1))
        for first in range(0, tasks, wave):
            chosen = list(range(first, min(first + wave, tasks)))
            yield from context.runJob(self._rdd, partial(_run, lambda b: [function(b)]), chosen)

    def derive(self, function: Callable[[T], R]) -> Blocks[R]:
        rdd = self._rdd.mapPartitions(partial(_run, lambda block: [function(block)]))
        return _Cached(self._engine, rdd, self.count)

    def exchange(
        self,
        split: Callable[[T], Iterable[tuple[int, Any]]],
        merge: Callable[[int, list[Any]], R],
        count: int,
    ) -> Blocks[R]:
        def merge_one(number: int, pieces: Iterable[tuple[int, Any]]) -> Iterator[R]:
            return _run(lambda _: [merge(number, [piece for _, piece in pieces])], [None])

        pieces = self._rdd.mapPartitions(partial(_run, split)).partitionBy(count, int)
        merged = pieces.mapPartitionsWithIndex(merge_one).coalesce(self._engine.tasks(count))
        return _Cached(self._engine, merged, count)

    def frame(self, function: Callable[[T], Iterable[pa.RecordBatch]], schema: str) -> DataFrame:
        rows = self._rdd.mapPartitions(partial(_run, function)).map(lambda b: (pickle.dumps(b),))
        frame = self._engine.spark.createDataFrame(rows, blobs.SCHEMA, verifySchema=False)
        return frame.mapInArrow(blobs.unpickled, schema)

    def release(self) -> None:
        self._engine.held.discard(self)
        self._rdd.unpersist()


def _read_piece(files: ParquetFiles, read: Reader[T], piece: Piece) -> Iterable[T]:
    return read(files.batches(piece))


def _run(function: Callable[[T], Iterable[R]], blocks: Iterable[T]) -> Iterator[R]:
    with one_thread():
        for block in blocks:
            yield from function(block)
    _cut_task_overhead()


@cache
def _cut_task_overhead() -> None:
    """Between tasks a worker collects garbage, which walks all of numba, and reads the index of
    every archive on its path again. Together they cost more than a small pass does."""
    gc.freeze()
    for finder in sys.path_importer_cache.values():
        if isinstance(finder, zipimport.zipimporter):
            finder.invalidate_caches = lambda: None  # type: ignore[method-assign]
