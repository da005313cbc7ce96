"""Where the engine reads rows from: a DataFrame, or Parquet files that its tasks open."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_PIECE_ROWS = 5_000_000


class Piece(NamedTuple):
    """Some row groups of one file."""

    path: str
    groups: list[int]
    columns: Mapping[str, str]

    def batches(self) -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(self.path, pre_buffer=False) as file:
            for batch in file.iter_batches(2**18, self.groups, list(self.columns), False):
                yield batch.select(list(self.columns)).rename_columns(list(self.columns.values()))


@dataclass(frozen=True)
class ParquetFiles:
    """Files on a disk that every task has. Their rows need not pass through the JVM one by one."""

    paths: Sequence[str]
    columns: Mapping[str, str]
    """Those to read, with the names to give them."""

    def pieces(self) -> Iterator[Piece]:
        for path in self.paths:
            footer = pq.read_metadata(path)
            if count := min(-(-footer.num_rows // _PIECE_ROWS), footer.num_row_groups):
                for groups in np.array_split(range(footer.num_row_groups), count):
                    yield Piece(path, groups.tolist(), self.columns)


Source: TypeAlias = "DataFrame | ParquetFiles"
Rows: TypeAlias = "Source | list[Source]"
"""In a list, each may have its own types for the ids."""
