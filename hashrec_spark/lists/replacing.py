"""The lists of a few users, as rows that take the place of those users' earlier rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hashrec_spark.engine.base import BlockRows
from hashrec_spark.engine.packing import Block
from hashrec_spark.engine.spaces import Space
from hashrec_spark.families.data import INTERACTIONS, PROFILES, TRUST, model_relation
from hashrec_spark.families.stored import CHANGED
from hashrec_spark.layout import USER
from hashrec_spark.lists.filters import QUERIES

_TYPES = {"string": pa.string(), "int": pa.int32(), "float": pa.float32()}


def replacing(rows: BlockRows, users: Space) -> BlockRows:
    """Each of the queries gains a row of rank 0, so that an empty list replaces one too. A user who
    has left the input gets nothing else."""
    fields = (field.split() for field in rows.schema.replace("`", "").split(","))
    schema = pa.schema({name: _TYPES[kind] for name, kind in fields})
    return replace(rows, function=partial(_rows, rows.function, users, schema))


def _rows(
    make: Callable[[Block], Iterable[pa.RecordBatch]], users: Space, schema: pa.Schema, block: Block
) -> Iterator[pa.RecordBatch]:
    _, start, stop = block.span
    occurs_in = partial(users.occurs_in, start=start, stop=stop)
    kept = occurs_in(model_relation(USER)) & ~occurs_in(CHANGED)
    asked, ids = occurs_in(QUERIES), users.ids.slice(start, stop).cast(pa.string())
    gone = ids.filter(pa.array(asked & ~kept & ~occurs_in(INTERACTIONS, TRUST, PROFILES)))
    for batch in make(block):
        yield batch.filter(pc.invert(pc.is_in(batch[USER], gone)))
    marks = {USER: ids.filter(pa.array(asked)), "rank": np.zeros(asked.sum(), np.int32)}
    columns = [marks.get(field.name, pa.nulls(asked.sum(), field.type)) for field in schema]
    yield pa.record_batch(columns, schema.names)
