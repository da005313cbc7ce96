"""Packed blocks as rows again, with the ids as text."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from hashrec_spark.arrays import NO_TIME
from hashrec_spark.engine.base import Blocks
from hashrec_spark.engine.packing import Block
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.layout import EVENT, TIME, VALUE

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def rows(
    blocks: Blocks[Block], part: str, ids: dict[str, Sharded], events: tuple[str, ...] | None = None
) -> DataFrame:
    """With ``events``, which name the types, a block's history stands in for the part."""
    schema = [*(f"`{name}` string" for name in ids), f"{VALUE} double"]
    schema += [f"{TIME} bigint"] * (events is not None) + [f"{EVENT} string"] * bool(events)
    return blocks.frame(partial(_rows, part, ids, events), ", ".join(schema))


def _rows(
    part: str, ids: dict[str, Sharded], events: tuple[str, ...] | None, block: Block
) -> Iterator[pa.RecordBatch]:
    history = None if events is None else block.history
    entries = history.entries if history else block.part(part)
    if not (count := len(entries.values)):
        return
    indexes = [entries.rows + block.span.start, *entries.columns.reshape(count, -1).T]
    pairs = zip(ids.items(), indexes, strict=True)
    columns = {name: own.take(at).cast(pa.string()) for (name, own), at in pairs}
    columns[VALUE] = entries.values.astype(np.float64)
    if events is not None:
        times = history.times if history else np.full(count, NO_TIME)
        columns[TIME] = pa.array(times, mask=times == NO_TIME)
    if events and history:
        columns[EVENT] = pa.array(events).take(history.events)
    yield pa.RecordBatch.from_pydict(columns)
