"""The engine on Spark Connect: blocks are rows of a table, mapped with ``mapInArrow``.

There are no broadcasts, so shared values travel inside the function, and so inside one request.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import groupby
from operator import itemgetter
from typing import Any, Generic, Protocol, cast

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from hashrec_spark.engine import blobs
from hashrec_spark.engine.base import Blocks, Engine, R, Reader, Shared, T, one_thread
from hashrec_spark.engine.settings import EngineSettings
from hashrec_spark.engine.sources import Source
from hashrec_spark.errors import ConfigError

MODEL_MB = 80
"""Leaves room in a request for the codes and the fallbacks, which come later."""
REQUEST_MB = 120
"""Spark Connect takes 128."""
_SCHEMA = "number int, blob binary"
Numbered = Iterable[tuple[int, Any]]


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
        if store:
            self.held.add(store)

    def share(self, value: T) -> _Inline[T]:
        return _Inline(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))

    def scan(self, sources: Sequence[tuple[Source, Reader[T]]]) -> Blocks[T]:
        frames = cast("Sequence[tuple[DataFrame, Reader[T]]]", sources)  # it has no local disk
        rows = blobs.scan(frames).select(F.lit(0).alias("number"), "blob")
        return _TableBlocks(self, rows, 1, keep=True)

    def spread(self, values: Sequence[T]) -> Blocks[T]:
        rows = pa.Table.from_batches(_batches(enumerate(values)))
        return _TableBlocks(
            self, self.spark.createDataFrame(rows, _SCHEMA), len(values), keep=False
        )

    def require_room(self, values: Iterable[Shared[Any]]) -> None:
        size = sum(len(value.pickled) for value in values if isinstance(value, _Inline))
        _refuse_past(MODEL_MB, size, "a model with its ids")


class _Inline(Generic[T]):
    def __init__(self, pickled: bytes) -> None:
        self.pickled = pickled

    def __reduce__(self) -> tuple[Any, ...]:
        return _Inline, (self.pickled,)

    @cached_property
    def _value(self) -> Any:
        return pickle.loads(self.pickled)

    def load(self, keep: bool = True) -> T:
        value: T = self._value if keep else pickle.loads(self.pickled)
        return value

    def release(self) -> None:
        """Nothing but Python holds it."""


class _TableBlocks(Blocks[T]):
    def __init__(self, engine: ConnectEngine, rows: DataFrame, count: int, keep: bool) -> None:
        self._engine, self._source, self.count, self._keep = engine, rows, count, keep

    @cached_property
    def _rows(self) -> DataFrame:
        if not self._keep:
            return self._source
        store = self._engine.store
        return store.put(self._source) if store else self._source.localCheckpoint()

    def consume(self, function: Callable[[T], R], result_bytes: int = 0) -> Iterator[R]:
        self._keep = False
        return self.map(function)

    def map(self, function: Callable[[T], R], result_bytes: int = 0) -> Iterator[R]:
        found = self._each(function).toArrow()
        return (result for _, result in _values(found.sort_by("number").to_batches()))

    def derive(self, function: Callable[[T], R]) -> Blocks[R]:
        return _TableBlocks(self._engine, self._each(function), self.count, keep=True)

    def _each(self, function: Callable[[T], R]) -> DataFrame:
        def each(blocks: Numbered) -> Iterator[pa.RecordBatch]:
            return _batches((number, function(block)) for number, block in blocks)

        return _mapped(self._rows, each, _SCHEMA)

    def exchange(
        self,
        split: Callable[[T], Iterable[tuple[int, Any]]],
        merge: Callable[[int, list[Any]], R],
        count: int,
    ) -> Blocks[R]:
        def send(blocks: Numbered) -> Iterator[pa.RecordBatch]:
            return _batches(piece for _, block in blocks for piece in split(block))

        def receive(pieces: Numbered) -> Iterator[pa.RecordBatch]:
            return _batches(
                (number, merge(number, [piece for _, piece in own if piece is not None]))
                for number, own in groupby(pieces, itemgetter(0))
            )

        # A block that is sent nothing must still be made.
        calls = self._engine.spark.range(count, numPartitions=1)
        calls = calls.select(F.col("id").cast("int"), F.lit(pickle.dumps(None)))
        pieces = _mapped(self._rows, send, _SCHEMA).union(calls)
        grouped = pieces.repartition(count, "number").sortWithinPartitions("number")
        return _TableBlocks(self._engine, _mapped(grouped, receive, _SCHEMA), count, keep=True)

    def frame(self, function: Callable[[T], Iterable[pa.RecordBatch]], schema: str) -> DataFrame:
        def each(blocks: Numbered) -> Iterator[pa.RecordBatch]:
            return (batch for _, block in blocks for batch in function(block))

        return _mapped(self._rows, each, schema)

    def release(self) -> None:
        """The store is cleared in one commit, when the engine closes."""


def _mapped(
    rows: DataFrame, function: Callable[[Numbered], Iterator[pa.RecordBatch]], schema: str
) -> DataFrame:
    pickled = cloudpickle.dumps(function)
    _refuse_past(REQUEST_MB, len(pickled), "what one step reads")
    return rows.mapInArrow(partial(_run, pickled), schema)


def _run(function: bytes, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    with one_thread():
        yield from pickle.loads(function)(_values(batches))


def _values(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, Any]]:
    for batch in batches:
        yield from zip(batch["number"].to_pylist(), blobs.unpickled([batch]), strict=True)


def _batches(values: Numbered) -> Iterator[pa.RecordBatch]:
    for number, value in values:
        blob = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        yield pa.record_batch({"number": pa.array([number], pa.int32()), "blob": [blob]})


def _refuse_past(limit_mb: float, size: int, what: str) -> None:
    if size > limit_mb * 2**20:
        raise ConfigError(
            f"On Spark Connect (serverless or standard compute), {what} may take {limit_mb:g} MB, "
            f"and this takes {size / 2**20:.3g} MB. Use dedicated compute or classic Spark, or a "
            "smaller model."
        )
