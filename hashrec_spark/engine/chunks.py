"""Read rows into compact chunks. This module loads no numba, since Arrow's workers run it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hashrec_spark.arrays import NO_TIME, Array
from hashrec_spark.engine.narrow import Narrow

_ROWS, _BYTES = 2_500_000, 96 * 2**20

Convert = Callable[[pa.RecordBatch], pa.RecordBatch]


@dataclass(frozen=True)
class Chunk:
    """Some rows of one relation."""

    relation: str
    ids: list[pa.Array]
    """For each id column, its distinct ids as text."""
    positions: list[Array]
    """For each id column, each row's place in ``ids``."""
    payload: dict[str, Array]
    """The other columns but text: doubles as float32, integers as int64, bytes as (n, width)."""

    def __reduce__(self) -> tuple[Any, ...]:
        payload = {name: Narrow(cells) for name, cells in self.payload.items()}
        return Chunk, (self.relation, self.ids, self.positions, payload)


def read_chunks(
    relation: str, id_count: int, convert: Convert | None, batches: Iterator[pa.RecordBatch]
) -> Iterator[Chunk]:
    waiting: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in map(convert, batches) if convert else batches:
        waiting.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
        if rows >= _ROWS or size >= _BYTES:
            yield _chunk(relation, id_count, pa.Table.from_batches(waiting))
            waiting, rows, size = [], 0, 0
    if rows:
        yield _chunk(relation, id_count, pa.Table.from_batches(waiting))


def _chunk(relation: str, id_count: int, table: pa.Table) -> Chunk:
    encoded = [pc.dictionary_encode(column.combine_chunks()) for column in table.columns[:id_count]]
    return Chunk(
        relation,
        [column.dictionary.cast(pa.large_string()) for column in encoded],
        [c.indices.to_numpy().astype(np.min_scalar_type(len(c.dictionary))) for c in encoded],
        {
            name: _numbers(table[name].combine_chunks())
            for name in table.column_names[id_count:]
            if not pa.types.is_string(table[name].type)
        },
    )


def _numbers(column: pa.Array) -> Array:
    if pa.types.is_floating(column.type):
        return np.asarray(np.clip(column.to_numpy(), -3e38, 3e38).astype(np.float32))
    if pa.types.is_uint8(column.type):
        return np.array(column)
    if pa.types.is_integer(column.type):
        return np.array(column.cast(pa.int64()).fill_null(NO_TIME))
    column = column.cast(pa.large_binary())
    _, offsets, data = column.buffers()
    ends = np.frombuffer(offsets, np.int64, len(column) + 1, 8 * column.offset)
    if np.ptp(np.diff(ends)):
        raise ValueError("The cells of a binary column differ in length.")
    return np.frombuffer(data, np.uint8)[ends[0] : ends[-1]].reshape(len(column), -1).copy()
