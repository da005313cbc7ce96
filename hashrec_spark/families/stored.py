"""A model as rows, and back: one row an entity, with a column for each of its arrays.

A row of whole numbers is a ``bigint``. Anything else is its little-endian bytes. The description
that goes with the rows holds the types and the shapes. Large arrays that belong to no entity are
further rows, with no id, in the space ``SHARED``.

An update of a few users stores only the rows that it changed, with null codes for a user who is
gone, and its own shared arrays in the space ``RECENT``.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from hashrec_spark.arrays import Array
from hashrec_spark.engine.base import BlockRows, Blocks
from hashrec_spark.engine.chunks import Chunk
from hashrec_spark.engine.packing import Entries, Span, route, spans
from hashrec_spark.engine.routes import Made
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.engine.sources import Source
from hashrec_spark.engine.spaces import Relation, Space, read
from hashrec_spark.families import shared_arrays
from hashrec_spark.families.base import CODES, KNOWN, Parameters
from hashrec_spark.families.data import Data, model_relation
from hashrec_spark.families.dtmf.amending import amended

SHARED, RECENT = "shared", "recent"
CHANGED = "changed"
"""The relation of the users whom an update folds in."""
STATE, WRITTEN, GONE = "state", np.uint8(1), np.uint8(2)
"""In a model that such an update has made, an array that is 0 for the rows that it left alone."""
_NUMBER, _PIECE = "piece_number", "piece"
_PIECES_A_BLOCK = 256
Description = dict[str, Any]
Blanks = dict[str, dict[str, Array]]
Select = Callable[..., Source]
"""Reads a model's rows, with the arguments that ``engine.sources.selected`` has besides them."""


def describe(model: Parameters) -> Description:
    entities: dict[str, dict[str, Any]] = {}
    for (space, name), rows in model.entities.items():
        if name not in (KNOWN, STATE):
            entities.setdefault(space, {})[name] = shared_arrays.encode(rows.blank)
    return {"entities": entities, "shared": shared_arrays.describe(model.shared)}


def to_rows(data: Data, model: Parameters, shared_as: str = SHARED) -> BlockRows:
    """``space``, ``id`` and the arrays."""
    arrays = {key: rows for key, rows in model.entities.items() if key[1] != KNOWN}
    ranges = spans(data.spaces.values())
    if count := len(pieces := shared_arrays.to_pieces(model.shared)):
        arrays[shared_as, _NUMBER] = Sharded.of(data.engine, [np.arange(count)])
        arrays[shared_as, _PIECE] = Sharded.of(data.engine, [pieces])
        starts = range(0, count, _PIECES_A_BLOCK)
        ranges += [Span(shared_as, at, min(at + _PIECES_A_BLOCK, count)) for at in starts]
    columns = {n: _is_number(rows.blank) for (_, n), rows in arrays.items() if n != STATE}
    schema = ", ".join(f"`{n}` {'bigint' if number else 'binary'}" for n, number in columns.items())
    rows = partial(_rows, data.spaces, arrays, columns)
    return BlockRows(data.engine.spread(ranges), rows, f"space string, id string, {schema}")


def relations(select: Select, description: Description) -> dict[str, Relation]:
    """What ``prepare`` must take in so that ``load`` can work."""
    found = {
        model_relation(space): Relation(
            select({name: name for name in ("id", *own)}, space=space), (space,)
        )
        for space, own in description["entities"].items()
    }
    for space in (SHARED, RECENT):
        if shared_arrays.piece_count(description.get(space, {})):
            pieces = select({_NUMBER: _NUMBER, _PIECE: _PIECE}, space=space)
            found[model_relation(space)] = Relation(pieces, ())
    return found


def load(data: Data, description: Description, select: Select | None = None) -> Parameters:
    """Line a model up with the data's indexes.

    Either the data was prepared with ``relations``, or ``select`` is given here, and then the ids
    that the data lacks are dropped.
    """
    chunks = (
        data.indexed.chunks if select is None else read(data.engine, relations(select, description))
    )
    blanks: Blanks = {
        space: {name: shared_arrays.decode(blank) for name, blank in own.items()}
        for space, own in description["entities"].items()
    }
    spaces = {space: data.spaces[space] for space in blanks}
    source, build = partial(_entries, spaces), partial(_filled, blanks)
    blocks = route(chunks, source, list(spaces.values()), build)
    blocks.release()
    row_bytes = max(
        sum(blank.itemsize * int(np.prod(blank.shape[1:])) for blank in own.values())
        for own in blanks.values()
    )
    arrays = data.arrays(blocks, lambda made: made, row_bytes)[1]
    shared = amended(*(_shared(chunks, s, description.get(s, {})) for s in (SHARED, RECENT)))
    return Parameters(arrays, shared)


def as_bytes(rows: Array) -> pa.Array:
    kind, buffers = pa.binary(rows.nbytes // len(rows)), [None, pa.py_buffer(rows.tobytes())]
    return pa.Array.from_buffers(kind, len(rows), buffers).cast(pa.binary())


def _is_number(rows: Array) -> bool:
    return rows.ndim == 1 and rows.dtype.kind in "iub"


def _shared(chunks: Blocks[Chunk], space: str, described: Description) -> dict[str, Array]:
    size = shared_arrays.piece_count(described) * shared_arrays.PIECE_BYTES
    pieces = filter(None, chunks.map(partial(_pieces, space), size)) if size else ()
    return shared_arrays.from_pieces(described, pieces)


def _pieces(space: str, chunk: Chunk) -> tuple[Array, Array] | None:
    own = chunk.relation == model_relation(space)
    return (chunk.payload[_NUMBER], chunk.payload[_PIECE]) if own else None


def _rows(
    spaces: dict[str, Space],
    arrays: dict[tuple[str, str], Sharded],
    columns: dict[str, bool],
    span: Span,
) -> Iterator[pa.RecordBatch]:
    space, start, stop = span
    ids = spaces[space].ids.slice(start, stop) if space in spaces else pa.nulls(span.size)
    found = {"space": pa.repeat(space, span.size), "id": ids.cast(pa.string())}
    for name, number in columns.items():
        if (space, name) not in arrays:
            found[name] = pa.nulls(span.size, pa.int64() if number else pa.binary())
            continue
        rows = arrays[space, name].slice(start, stop)
        found[name] = pa.array(rows.astype(np.int64)) if number else as_bytes(rows)
    states = arrays[space, STATE].slice(start, stop) if (space, STATE) in arrays else None
    if states is not None:
        found[CODES] = found[CODES].take(pa.array(np.arange(span.size), mask=states == GONE))
    batch = pa.RecordBatch.from_pydict(found)
    yield batch if states is None else batch.filter(pa.array(states > 0))


def _entries(spaces: dict[str, Space], chunk: Chunk) -> Iterator[Entries]:
    for name, space in spaces.items():
        if chunk.relation == model_relation(name):
            rows = space.keys(chunk, 0)
            for part, values in chunk.payload.items():
                yield Entries(part, name, [rows], values)


def _filled(blanks: Blanks, span: Span, parts: list[Entries]) -> Made:
    own = {n: np.zeros((span.size, *b.shape[1:]), b.dtype) for n, b in blanks[span.space].items()}
    own[KNOWN] = np.zeros(span.size, np.bool_)
    for part in parts:
        rows, values = own[part.part], part.values
        if not _is_number(rows):
            values = values.view(rows.dtype).reshape(len(values), *rows.shape[1:])
        rows[part.keys[0]] = values
        own[KNOWN][part.keys[0]] = True
    return span, None, {(span.space, name): rows for name, rows in own.items()}
