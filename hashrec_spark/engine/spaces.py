"""Id maps: the dense indexes of the ids of each kind of entity, and the blocks that they make.

Ids are ordered by a hash of their text, so an index depends on the set of ids alone.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hashrec_spark.arrays import Array
from hashrec_spark.engine.base import Blocks, Engine, Span
from hashrec_spark.engine.chunks import Chunk, Convert, read_chunks
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.engine.sources import Sources
from hashrec_spark.kernels.bits import hash_ids
from hashrec_spark.kernels.grouping import split

BUCKET_BITS = 16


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
    cuts: tuple[int, ...] = ()
    """The first bucket of hashes of each block but the first."""
    ignored: tuple[tuple[str, int, str], ...] = ()
    """Each relation that ``marked`` found new ids in, with their number and one of them."""

    def __len__(self) -> int:
        return self.bounds[-1]

    @property
    def spans(self) -> list[Span]:
        return [Span(self.name, *ends) for ends in pairwise(self.bounds)]

    @property
    def apart(self) -> bool:
        """Whether its ids and arrays stay on the executors. A task then has only its block's."""
        return self.ids.apart

    def everywhere(self, engine: Engine) -> Space:
        own = {n: getattr(self, n).everywhere(engine) for n in ("hashes", "ids", "membership")}
        return replace(self, **own)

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
        """The int32 indexes of ids, and -1 for those that are not in this space.

        If it is apart, a task can find only the ids that ``by_block`` gives to its block.
        """
        if not self.apart:
            return self._find(ids, 0, len(self))
        found = np.empty(len(ids), np.int32)
        for number, places in by_block(ids, self.cuts):
            found[places] = self._find(ids.take(places), *self.bounds[number : number + 2])
        return found

    def keys(self, chunk: Chunk, column: int) -> Any:
        """An id column for ``packing.route``: as indexes or, if the space is apart, as text."""
        ids = chunk.ids[column]
        return (ids if self.apart else self.find(ids)).take(chunk.positions[column])

    def near(self, tables: Blocks[pa.Table]) -> Blocks[pa.Table]:
        """Tables with a column ``id``, divided so that their tasks can ``find`` those."""
        if not self.apart:
            return tables
        tables.release()
        return tables.send(partial(_tables_by_block, self.cuts), self.spans)

    def _find(self, ids: pa.Array, start: int, stop: int) -> Array:
        known, texts = self.hashes.slice(start, stop), self.ids.slice(start, stop)
        hashes = hash_ids(ids)
        order = np.argsort(hashes)
        found = np.empty(len(ids), np.int32)
        found[order] = np.searchsorted(known, hashes[order])
        while True:
            at = np.minimum(found, len(known) - 1)
            wrong = np.asarray(pc.not_equal(texts.take(at), ids))
            # Two ids may share a hash. They are neighbours, then.
            further = wrong & (found < len(known)) & (known[at] == hashes)
            if not further.any():
                return np.where(wrong, np.int32(-1), found + np.int32(start))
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


def bucket(hashes: Array) -> Array:
    return (hashes >> np.uint64(64 - BUCKET_BITS)).astype(np.int64)


def by_block(ids: pa.Array, cuts: tuple[int, ...]) -> Iterator[tuple[int, Array]]:
    """Each range of buckets that some of the ids belong to, with their places."""
    owners = np.searchsorted(cuts, bucket(hash_ids(ids)), "right")
    return grouped_by(owners, len(cuts) + 1)


def grouped_by(owners: Array, count: int) -> Iterator[tuple[int, Array]]:
    order, starts = split(owners.astype(np.int32, copy=False), count)
    for owner in np.flatnonzero(np.diff(starts)):
        yield int(owner), order[starts[owner] : starts[owner + 1]]


def _tables_by_block(cuts: tuple[int, ...], table: pa.Table) -> Iterator[tuple[int, Any]]:
    table = table.combine_chunks()
    ids = table["id"].cast(pa.large_string()).combine_chunks()
    return ((number, table.take(places)) for number, places in by_block(ids, cuts))
