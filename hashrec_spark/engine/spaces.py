"""Id maps: give the ids of each kind of entity dense indexes, and cut them into blocks.

Ids are ordered by a hash of their text, so an index depends on the set of ids alone.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hashrec_spark.arrays import Array
from hashrec_spark.engine.base import Blocks, Engine
from hashrec_spark.engine.chunks import Chunk, Convert, read_chunks
from hashrec_spark.engine.sharded import ShardBuilder, Sharded
from hashrec_spark.engine.sources import Sources
from hashrec_spark.errors import DataError
from hashrec_spark.kernels.bits import hash_ids

_BUCKET_BITS = 16
_ROW_COST = 24  # an entity costs about as much to update as this many of its interactions
_FEWEST_BLOCKS = 4


@dataclass(frozen=True)
class Relation:
    """Rows whose first columns are ids, never null, in the named spaces."""

    rows: Sources
    spaces: tuple[str, ...]
    balances: bool = False
    """Whether its rows count when blocks are balanced."""
    convert: Convert | None = None
    """What a task does to each batch of the rows first."""


@dataclass(frozen=True)
class Space:
    """One kind of entity."""

    name: str
    hashes: Sharded
    """uint64, ascending. They also seed whatever is random about an entity."""
    ids: Sharded
    """Arrow text."""
    membership: Sharded
    """uint32: a bit for each of ``columns`` in which the id occurs."""
    columns: tuple[tuple[str, int], ...]
    """Every id column of the space, as a relation and a position."""
    bounds: tuple[int, ...]
    """The first index of each block, then the number of entities. Balanced by interactions."""
    ignored: tuple[tuple[str, int, str], ...] = ()
    """Each relation that ``marked`` found new ids in, with their number and one of them."""

    def __len__(self) -> int:
        return self.bounds[-1]

    def has(self, relation: str) -> bool:
        return any(name == relation for name, _ in self.columns)

    def occurs_in(
        self, *relations: str, start: int = 0, stop: int | None = None, column: int | None = None
    ) -> Array:
        """For a range of entities, whether each is in any of these relations."""
        bits = sum(
            1 << bit
            for bit, (name, position) in enumerate(self.columns)
            if name in relations and column in (None, position)
        )
        return np.asarray(
            self.membership.slice(start, len(self) if stop is None else stop) & bits > 0
        )

    def find(self, ids: pa.Array) -> Array:
        """The int32 indexes of ids, and -1 for those that are not in this space."""
        hashes = hash_ids(ids)
        order = np.argsort(hashes)
        found = np.zeros(len(ids), np.int32)
        for shard in self.hashes:
            found[order] += np.searchsorted(shard, hashes[order])
        while True:
            at = np.minimum(found, len(self) - 1)
            wrong = np.asarray(pc.not_equal(self.ids.take(at), ids))
            # Two ids may share a hash. They are neighbours, then.
            further = np.flatnonzero(wrong & (found < len(self)))
            further = further[self.hashes.take(at[further]) == hashes[further]]
            if not len(further):
                return np.where(wrong, np.int32(-1), found)
            found[further] += 1


@dataclass(frozen=True)
class Indexed:
    """Relations that have been read, and the spaces of their ids."""

    chunks: Blocks[Chunk]
    spaces: dict[str, Space]
    relations: dict[str, tuple[str, ...]]


def read(engine: Engine, relations: Mapping[str, Relation]) -> Blocks[Chunk]:
    return engine.scan(
        [
            (source, partial(read_chunks, name, len(r.spaces), r.convert))
            for name, r in relations.items()
            for source in (r.rows if isinstance(r.rows, list) else [r.rows])
        ]
    )


def index(engine: Engine, relations: Mapping[str, Relation]) -> Indexed:
    """Read the relations once, and index every id that any of them holds."""
    columns = {name: relation.spaces for name, relation in relations.items()}
    names: dict[str, list[tuple[str, int]]] = {}
    for relation, own in columns.items():
        for position, space in enumerate(own):
            names.setdefault(space, []).append((relation, position))
    chunks = read(engine, relations)
    balancing = {name for name, relation in relations.items() if relation.balances}
    parts = min(max(chunks.count // 4, 1), 2**_BUCKET_BITS)
    ranges = chunks.exchange(
        partial(_split_ids, balancing, parts), partial(_merge_ids, names), parts
    )

    builders = {name: [ShardBuilder(engine) for _ in range(3)] for name in names}
    buckets = {name: np.zeros((2, 2**_BUCKET_BITS), np.int64) for name in names}
    for found in ranges.consume(lambda block: block, result_bytes=parts * 2**25):
        for name, (hashes, ids, membership, rows) in found.items():
            for builder, part in zip(builders[name], (hashes, ids, membership), strict=True):
                builder.add(part)
            bucket = _bucket(hashes)
            buckets[name][0] += np.bincount(bucket, minlength=2**_BUCKET_BITS)
            buckets[name][1] += np.bincount(bucket, rows, 2**_BUCKET_BITS).astype(np.int64)
    spaces = {}
    for name, columns_of_space in names.items():
        hashes, ids, membership = (builder.finish() for builder in builders[name])
        bounds = _bounds(engine, name, *buckets[name])
        spaces[name] = Space(name, hashes, ids, membership, tuple(columns_of_space), bounds)
    return Indexed(chunks, spaces, columns)


def marked(engine: Engine, indexed: Indexed, relations: Mapping[str, Relation]) -> Indexed:
    """Note which entities occur in further relations of one id. Ids that are new are ignored."""
    spaces = dict(indexed.spaces)
    for name, relation in relations.items():
        space = spaces[relation.spaces[0]]
        membership, chunks = np.array(space.membership.whole()), read(engine, {name: relation})
        unknown = []
        for found, others in chunks.consume(partial(_found_in, space)):
            membership[found] |= np.uint32(1 << len(space.columns))
            unknown.append(others)
        if len(new := pc.unique(pa.chunked_array(unknown, pa.large_string()))):
            space = replace(space, ignored=(*space.ignored, (name, len(new), pc.min(new).as_py())))
        spaces[space.name] = replace(
            space, membership=Sharded.of(engine, [membership]), columns=(*space.columns, (name, 0))
        )
    return replace(indexed, spaces=spaces)


def _found_in(space: Space, chunk: Chunk) -> tuple[Array, pa.Array]:
    found = space.find(chunk.ids[0])
    return found[found >= 0], chunk.ids[0].filter(pa.array(found < 0))


def _bucket(hashes: Array) -> Array:
    return (hashes >> np.uint64(64 - _BUCKET_BITS)).astype(np.int64)


def _split_ids(balancing: set[str], parts: int, chunk: Chunk) -> Iterator[tuple[int, Any]]:
    for position, ids in enumerate(chunk.ids):
        rows = np.bincount(chunk.positions[position], minlength=len(ids)) * (
            chunk.relation in balancing
        )
        owners = _bucket(hash_ids(ids)) * parts >> _BUCKET_BITS
        order = np.argsort(owners)
        bounds = np.searchsorted(owners[order], np.arange(parts + 1))
        for part in np.flatnonzero(np.diff(bounds)):
            chosen = order[bounds[part] : bounds[part + 1]]
            yield int(part), ((chunk.relation, position), ids.take(chosen), rows[chosen])


def _merge_ids(
    names: dict[str, list[tuple[str, int]]], _: int, pieces: list[Any]
) -> dict[str, tuple[Any, ...]]:
    merged = {}
    for name, columns in names.items():
        own = [(columns[0], pa.array([], pa.large_string()), np.empty(0, np.int64))]
        own += [piece for piece in pieces if piece[0] in columns]
        sources, texts, counts = zip(*own, strict=True)
        encoded = pc.dictionary_encode(pa.concat_arrays(texts))
        ids, places = encoded.dictionary, np.asarray(encoded.indices)
        rows = np.bincount(places, np.concatenate(counts), len(ids))
        bits = np.array([1 << columns.index(source) for source in sources], np.uint32)
        membership = np.zeros(len(ids), np.uint32)
        np.bitwise_or.at(membership, places, np.repeat(bits, [len(text) for text in texts]))
        hashes = hash_ids(ids)
        keys = [("hash", "ascending"), ("id", "ascending")]
        order = np.asarray(pc.sort_indices(pa.table({"hash": hashes, "id": ids}), keys))
        merged[name] = hashes[order], ids.take(order), membership[order], rows[order]
    return merged


def _bounds(engine: Engine, name: str, entities: Array, rows: Array) -> tuple[int, ...]:
    if entities.sum() >= 2**31:
        raise DataError(f"There are {entities.sum():,} {name} ids; the limit is {2**31 - 1:,}.")
    cost = np.cumsum(rows + _ROW_COST * entities)
    blocks = _FEWEST_BLOCKS * max(1, round(cost[-1] / engine.settings.block_size / _FEWEST_BLOCKS))
    last_buckets = np.searchsorted(cost, np.arange(1, blocks + 1) * cost[-1] / blocks)
    return (0, *map(int, np.unique(np.cumsum(entities)[last_buckets])))
