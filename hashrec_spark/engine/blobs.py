"""Python values in transit through a DataFrame, as rows of one binary column."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from hashrec_spark.engine.base import Reader
from hashrec_spark.engine.tasks import cut_task_overhead

SCHEMA = "blob binary"
_WAITING_BYTES = 2**28


def map_batches(
    frame: DataFrame, function: Callable[..., Iterator[pa.RecordBatch]], schema: str
) -> DataFrame:
    """``mapInArrow``, which by itself would take a dot in a column's name for a path."""
    names = frame.columns
    plain = frame.toDF(*(f"c{number}" for number in range(len(names))))
    return plain.mapInArrow(partial(_renamed, function, names), schema)


def scan(sources: Sequence[tuple[DataFrame, Reader[Any]]]) -> DataFrame:
    frames = (map_batches(frame, partial(_pickled, read), SCHEMA) for frame, read in sources)
    return reduce(lambda a, b: a.union(b), frames)


def stream(frame: DataFrame) -> Iterator[pa.RecordBatch]:
    """A frame's rows in order, with one partition on the driver at a time."""
    rows = scan([(frame, iter)]).toLocalIterator(prefetchPartitions=True)
    return (pickle.loads(row[0]) for row in rows)


def dumps(value: object) -> bytes:
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def fragments(value: object, size: int) -> Iterator[bytes]:
    """A value's pickle in pieces of at most ``size`` bytes, and then an empty one."""
    blob = dumps(value)
    return (blob[start : start + size] for start in range(0, len(blob) + size, size))


def unpickled(batches: Iterable[pa.RecordBatch]) -> Iterator[Any]:
    """The values whose ``fragments`` are the rows of these batches."""
    blob = bytearray()
    for batch in batches:
        column = batch.column("blob").cast(pa.large_binary())
        offsets = np.frombuffer(column.buffers()[1], np.int64, len(column) + 1, 8 * column.offset)
        data, start = memoryview(column.buffers()[2] or b""), offsets[0]
        for end in offsets[1:][np.diff(offsets) == 0]:
            blob += data[start:end]
            yield pickle.loads(blob)
            blob, start = bytearray(), end
        blob += data[start : offsets[-1]]


def _renamed(
    function: Callable[..., Iterator[pa.RecordBatch]],
    names: list[str],
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    yield from function(pa.record_batch(batch.columns, names) for batch in batches)
    cut_task_overhead()


def _pickled(read: Reader[Any], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The values wait for the end of the input, if they can. Linux may stall a connection for good
    when one side writes a lot while its own receive buffer overflows."""
    waiting: list[pa.RecordBatch] = []
    size = 0
    for value in read(iter(batches)):
        waiting.append(pa.RecordBatch.from_pydict({"blob": [dumps(value)]}))
        if (size := size + waiting[-1].nbytes) > _WAITING_BYTES:
            yield from waiting
            waiting, size = [], 0
    yield from waiting
