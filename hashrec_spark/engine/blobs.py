"""Python values in transit through a DataFrame, as rows of one binary column."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from hashrec_spark.engine.base import Reader

SCHEMA = "blob binary"


def map_batches(
    frame: DataFrame, function: Callable[..., Iterator[pa.RecordBatch]], schema: str
) -> DataFrame:
    """``mapInArrow``, which by itself would take a dot in a column's name for a path."""
    names = frame.columns
    plain = frame.toDF(*(f"c{number}" for number in range(len(names))))
    return plain.mapInArrow(
        lambda own: function(pa.record_batch(b.columns, names) for b in own), schema
    )


def scan(sources: Sequence[tuple[DataFrame, Reader[Any]]]) -> DataFrame:
    frames = (map_batches(frame, partial(_pickled, read), SCHEMA) for frame, read in sources)
    return reduce(lambda a, b: a.union(b), frames)


def stream(frame: DataFrame) -> Iterator[pa.RecordBatch]:
    """A frame's rows in order, with one partition on the driver at a time."""
    rows = scan([(frame, iter)]).toLocalIterator(prefetchPartitions=True)
    return (pickle.loads(row[0]) for row in rows)


def unpickled(batches: Iterable[pa.RecordBatch]) -> Iterator[Any]:
    for batch in batches:
        for blob in batch.column("blob"):
            yield pickle.loads(blob.as_buffer())


def _pickled(read: Reader[Any], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for value in read(iter(batches)):
        yield pa.RecordBatch.from_pydict({"blob": [pickle.dumps(value, pickle.HIGHEST_PROTOCOL)]})
