"""Where the engine reads rows from: a DataFrame, or Parquet files that its tasks open."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_LEAST, _MOST = 100_000, 5_000_000  # what a task reads, in rows of ordinary width
_ROW_BYTES = 32
_VIEWS = {"string_view": pa.string(), "binary_view": pa.binary()}
Piece = list[tuple[str, int]]
"""Row groups, each as its file and its number."""


@dataclass(frozen=True)
class ParquetFiles:
    """Files on a disk that every task has. Their rows need not pass through the JVM one by one."""

    paths: Sequence[str]
    columns: Mapping[str, str]
    """Those to read, with the names to give them."""
    equal: Mapping[str, str]
    """Only the rows with these values are read."""

    def pieces(self, cores: int) -> list[Piece]:
        """About equal shares, and the same number for each core."""
        sizes = {}
        for path in self.paths:
            footer = pq.read_metadata(path)
            for number, group in enumerate(map(footer.row_group, range(footer.num_row_groups))):
                sizes[path, number] = max(group.num_rows, group.total_byte_size // _ROW_BYTES, 1)
        total, before = sum(sizes.values()), 0
        count = min(-(-total // (_MOST * cores)) * cores, -(-total // _LEAST))
        pieces: dict[int, Piece] = {}
        for place, size in sizes.items():
            pieces.setdefault((before + size // 2) * count // total, []).append(place)
            before += size
        return list(pieces.values())

    def batches(self, piece: Piece) -> Iterator[pa.RecordBatch]:
        for path, places in groupby(piece, itemgetter(0)):
            groups, wanted = [number for _, number in places], [*self.columns, *self.equal]
            with pq.ParquetFile(path, pre_buffer=False) as file:
                for batch in file.iter_batches(2**18, groups, wanted, use_threads=False):
                    # A file that the deltalake library has rewritten asks for view types.
                    plain = [own.cast(_VIEWS.get(str(own.type), own.type)) for own in batch.columns]
                    batch = pa.record_batch(plain, batch.schema.names)
                    for column, value in self.equal.items():
                        batch = batch.filter(pc.equal(batch[column], value))
                    yield pa.RecordBatch.from_pydict(
                        {new: batch[old] for old, new in self.columns.items()}
                    )


Source: TypeAlias = "DataFrame | ParquetFiles"
Sources: TypeAlias = "Source | list[Source]"
"""In a list, each may have its own types for the ids."""


def selected(rows: DataFrame, columns: Mapping[str, str], **equal: str) -> DataFrame:
    """Of a DataFrame, what ``ParquetFiles`` with these arguments is of files."""
    for column, value in equal.items():
        rows = rows.where(rows[column] == value)
    return rows.select(*columns).toDF(*columns.values())
