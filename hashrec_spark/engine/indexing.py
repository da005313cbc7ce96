"""Number the ids of some relations, and cut each kind of entity into blocks of equal cost."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hashrec_spark.arrays import Array
from hashrec_spark.engine.base import Blocks, Engine, Span
from hashrec_spark.engine.chunks import Chunk
from hashrec_spark.engine.routes import Made, make_arrays
from hashrec_spark.engine.sharded import ShardBuilder, Sharded
from hashrec_spark.engine.spaces import (
    BUCKET_BITS,
    Indexed,
    Relation,
    Space,
    bucket,
    by_block,
    read,
)
from hashrec_spark.errors import DataError
from hashrec_spark.kernels.bits import hash_ids

_BUCKETS = 2**BUCKET_BITS
_ROW_COST = 24  # an entity costs about as much to update as this many of its interactions
_FEWEST_BLOCKS = 4
_ARRAYS = "hashes", "ids", "membership"
Columns = Mapping[str, list[tuple[str, int]]]
"""For each space, its id columns, as a relation and a position."""


def index(engine: Engine, relations: Mapping[str, Relation], users: str | None = None) -> Indexed:
    """Read the relations once, and index every id that any of them holds.

    The space ``users`` stays apart if it is large. That changes no index and no block.
    """
    names: dict[str, list[tuple[str, int]]] = {}
    for relation, own in relations.items():
        for position, space in enumerate(own.spaces):
            names.setdefault(space, []).append((relation, position))
    chunks = read(engine, relations)
    balancing = {name for name, relation in relations.items() if relation.balances}
    parts = min(max(chunks.count // 2, 1), _BUCKETS)
    cuts = tuple(part * _BUCKETS // parts for part in range(1, parts))
    limits = {users: engine.most_shared_users // parts}
    ranges = chunks.exchange(
        partial(_split_ids, names, balancing, cuts), partial(_range, names, limits), parts
    )

    builders = {name: [ShardBuilder(engine) for _ in _ARRAYS] for name in names}
    buckets, apart = {name: np.zeros((2, _BUCKETS), np.int64) for name in names}, set()
    for found in ranges.consume(lambda block: block, min(parts * 2**25, 2 * engine.budget)):
        for name, (present, counts, arrays) in found.items():
            buckets[name][:, present] += counts
            apart |= set() if arrays else {name}
            for builder, part in zip(builders[name], arrays, strict=False):
                builder.add(part)
    spaces = {}
    for name, columns in names.items():
        bounds, cuts = _bounds(engine, name, *buckets[name])
        if name in apart:
            hashes, ids, membership = _apart(chunks, name, columns, bounds, cuts)
        else:
            hashes, ids, membership = (builder.finish() for builder in builders[name])
        spaces[name] = Space(name, hashes, ids, membership, tuple(columns), bounds, cuts)
    return Indexed(chunks, spaces, {name: own.spaces for name, own in relations.items()})


def marked(engine: Engine, indexed: Indexed, relations: Mapping[str, Relation]) -> Indexed:
    """Note which entities occur in further relations of one id. Ids that are new are ignored."""
    spaces = dict(indexed.spaces)
    for name, relation in relations.items():
        space, chunks = spaces[relation.spaces[0]], read(engine, {name: relation})
        chunks.release()
        split = partial(_split_ids, {space.name: [(name, 0)]}, (), space.cuts)
        blocks = chunks.exchange(split, partial(_mark, space), space.spans)
        blocks.release()
        unknown, arrays = make_arrays(blocks, lambda made: made, [space.name] * space.apart)
        if new := sum(count for count, _ in unknown):
            example = min(example for count, example in unknown if count)
            space = replace(space, ignored=(*space.ignored, (name, new, example)))
        (membership,) = arrays.values()
        columns = (*space.columns, (name, 0))
        spaces[space.name] = replace(space, membership=membership, columns=columns)
    return replace(indexed, spaces=spaces)


def _mark(space: Space, number: int, pieces: list[Any]) -> Made:
    span = space.spans[number]
    ids = pc.unique(pa.chunked_array([piece[1] for piece in pieces], pa.large_string()))
    found, membership = space.find(ids), np.array(space.membership.slice(span.start, span.stop))
    membership[found[found >= 0] - span.start] |= np.uint32(1 << len(space.columns))
    new = ids.filter(pa.array(found < 0))
    return span, (len(new), pc.min(new).as_py()), {(space.name, "membership"): membership}


def _apart(
    chunks: Blocks[Chunk],
    name: str,
    columns: list[tuple[str, int]],
    bounds: tuple[int, ...],
    cuts: tuple[int, ...],
) -> list[Sharded]:
    """The same ids once more, now that it is known which block each belongs to."""
    chunks.engine.keeps_apart = True
    spans = [Span(name, *ends) for ends in pairwise(bounds)]
    keys = [(name, array) for array in _ARRAYS]

    def merge(number: int, pieces: list[Any]) -> Made:
        return spans[number], None, dict(zip(keys, _merged(columns, pieces), strict=False))

    blocks = chunks.exchange(partial(_split_ids, {name: columns}, (), cuts), merge, spans)
    blocks.release()
    arrays = make_arrays(blocks, lambda made: made, [name])[1]
    return [arrays[key] for key in keys]


def _split_ids(
    names: Columns, balancing: Collection[str], cuts: tuple[int, ...], chunk: Chunk
) -> Iterator[tuple[int, Any]]:
    for position, ids in enumerate(chunk.ids):
        if any((chunk.relation, position) in columns for columns in names.values()):
            rows = np.bincount(chunk.positions[position], minlength=len(ids)).astype(np.int32)
            rows *= chunk.relation in balancing
            for part, chosen in by_block(ids, cuts):
                yield part, ((chunk.relation, position), ids.take(chosen), rows[chosen])


def _range(names: Columns, limits: dict[Any, int], _: int, pieces: list[Any]) -> dict[str, Any]:
    """For each space: some buckets, their entities and rows, and the arrays unless too many."""
    found = {}
    for name, columns in names.items():
        *arrays, rows = _merged(columns, pieces)
        own = bucket(arrays[0])
        counts = np.stack([np.bincount(own, weights) for weights in (None, rows)]).astype(np.int64)
        present, wanted = np.flatnonzero(counts[0]), len(rows) <= limits.get(name, len(rows))
        found[name] = present, counts[:, present], arrays if wanted else []
    return found


def _merged(columns: list[tuple[str, int]], pieces: list[Any]) -> tuple[Any, ...]:
    """The ``_ARRAYS`` of the distinct ids in those columns, and their numbers of rows."""
    own = [(columns[0], pa.array([], pa.large_string()), np.empty(0, np.int32))]
    own += [piece for piece in pieces if piece[0] in columns]
    sources, texts, counts = zip(*own, strict=True)
    encoded = pc.dictionary_encode(pa.concat_arrays(texts))
    ids, places = encoded.dictionary, np.asarray(encoded.indices)
    rows = np.bincount(places, np.concatenate(counts), len(ids))
    membership, ends = np.zeros(len(ids), np.uint32), np.cumsum([len(text) for text in texts])
    for source, own_places in zip(sources, np.split(places, ends), strict=False):
        membership[own_places] |= np.uint32(1 << columns.index(source))
    hashes = hash_ids(ids)
    order = np.argsort(hashes)
    if (np.diff(hashes[order]) == 0).any():
        keys = [("hash", "ascending"), ("id", "ascending")]
        order = np.asarray(pc.sort_indices(pa.table({"hash": hashes, "id": ids}), keys))
    return hashes[order], ids.take(order), membership[order], rows[order]


def _bounds(
    engine: Engine, name: str, entities: Array, rows: Array
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """``Space.bounds`` and ``Space.cuts``."""
    if entities.sum() >= 2**31:
        raise DataError(f"There are {entities.sum():,} {name} ids; the limit is {2**31 - 1:,}.")
    cost = np.cumsum(rows + _ROW_COST * entities)
    blocks = _FEWEST_BLOCKS * max(1, round(cost[-1] / engine.settings.block_size / _FEWEST_BLOCKS))
    last_buckets = np.searchsorted(cost, np.arange(1, blocks + 1) * cost[-1] / blocks)
    stops, firsts = np.unique(np.cumsum(entities)[last_buckets], return_index=True)
    return (0, *map(int, stops)), tuple(int(last) + 1 for last in last_buckets[firsts[:-1]])
