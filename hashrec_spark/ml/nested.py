"""Lists in MLlib's shape: a row a query, with an array."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hashrec_spark.families.data import Data
from hashrec_spark.lists.lists import BECAUSE, REASON, Lister
from hashrec_spark.locations import quote


def nested(lister: Lister, data: Data, names: Sequence[str]) -> DataFrame:
    """``names`` are for the id columns. Each task builds whole arrays, so no shuffle follows."""
    *sources, target = names
    id_types = dict(zip(data.layout.keys, data.layout.id_types, strict=True))
    *types, listed = (id_types.get(space, "string") for space in lister.spaces)
    why = f", {REASON}: string, {BECAUSE}: {{0}}" if lister.explains else ""
    entries = f"array<struct<{{1}}: {{0}}, rating: float{why}>>"
    keys = [f"id_{i}" for i in range(len(sources))]
    schema = [*(f"{key} string" for key in keys), f"best {entries.format('string', 'id')}"]
    rows = lister.blocks.frame(partial(_nest, lister.rows(data).function, keys), ", ".join(schema))
    typed = zip(keys, types, sources, strict=True)
    return rows.select(
        *(F.col(key).cast(kind).alias(name) for key, kind, name in typed),
        F.col("best").cast(entries.format(listed, quote(target))).alias("recommendations"),
    )


def _nest(
    rows: Callable[[Any], Iterable[pa.RecordBatch]], keys: list[str], block: Any
) -> Iterator[pa.RecordBatch]:
    """A batch of ``rows`` holds whole lists, each in order."""
    for batch in rows(block):
        starts = np.flatnonzero(np.asarray(batch["rank"]) == 1)
        fields = {"id": batch.column(len(keys)), "rating": batch["score"]}
        fields |= {name: batch[name] for name in (REASON, BECAUSE) if name in batch.schema.names}
        entries = pa.StructArray.from_arrays(list(fields.values()), list(fields))
        lists = pa.ListArray.from_arrays(np.append(starts, len(batch)).astype(np.int32), entries)
        queries = [column.take(starts) for column in batch.columns[: len(keys)]]
        yield pa.record_batch([*queries, lists], [*keys, "best"])
