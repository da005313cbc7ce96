"""What a task does to write one data file of a table. This loads neither Delta nor numba."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

WRITTEN = "name string, size bigint, rows bigint"


class Written(NamedTuple):
    name: str
    size: int
    rows: int


def write_block(
    folder: Path, make: Callable[[Any], Iterable[pa.RecordBatch]], block: Any
) -> list[Written]:
    return write_file(folder, make(block))


def write_partition(folder: Path, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for written in write_file(folder, batches):
        yield pa.RecordBatch.from_pylist([written._asdict()])


def write_file(folder: Path, batches: Iterable[pa.RecordBatch]) -> list[Written]:
    """One file, or none if there are no rows. That of a failed attempt is never reported."""
    filled = (batch for batch in batches if len(batch))
    if (first := next(filled, None)) is None:
        return []
    path, rows = folder / f"part-{uuid.uuid4()}.snappy.parquet", 0
    packed = [field.name for field in first.schema if field.type == pa.int64()]
    repeating = [f.name for f in first.schema if f.type in (pa.string(), pa.float64(), pa.int32())]
    folder.mkdir(parents=True, exist_ok=True)
    with pq.ParquetWriter(
        path,
        first.schema,
        use_dictionary=repeating,
        column_encoding=dict.fromkeys(packed, "DELTA_BINARY_PACKED"),
        write_statistics=False,
        store_schema=False,
    ) as writer:
        for batch in chain([first], filled):
            writer.write_batch(batch)
            rows += len(batch)
    return [Written(path.name, path.stat().st_size, rows)]
