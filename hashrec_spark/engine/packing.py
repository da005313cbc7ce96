"""Group entries by entity into blocks of sparse rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hashrec_spark.arrays import NO_TIME, Array, Csr
from hashrec_spark.core.history import History
from hashrec_spark.engine.base import Blocks, T
from hashrec_spark.engine.chunks import Chunk
from hashrec_spark.engine.spaces import Indexed, Space
from hashrec_spark.kernels.grouping import Merge, group, split
from hashrec_spark.layout import EVENT, TIME, VALUE

TOKEN = "token"
"""A relation's column of numbers that are the entries' columns as they stand."""


class Span(NamedTuple):
    """The entities of one block."""

    space: str
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True)
class Block:
    span: Span
    parts: dict[str, Csr]
    """Sparse rows by name, each with a row for every entity of the span."""
    history: History | None = None
    """Users' events as they came, where those have times or types."""

    def part(self, name: str) -> Csr:
        """A part that received no entries is empty."""
        return self.parts.get(name) or Csr.empty(self.span.size)


class Entries(NamedTuple):
    """Loose entries on their way to the part of that name, in the blocks of ``space``."""

    part: str
    space: str
    keys: list[Array]
    """int32 index columns. The first is the row."""
    values: Array
    times: Array | None = None
    merge: Merge = Merge.SUM
    events: Array | None = None


class View(NamedTuple):
    """How a relation becomes a part."""

    relation: str
    columns: tuple[int, ...] = (0, 1)
    """Which of its id columns to use, starting with the row's."""
    merge: Merge = Merge.SUM


def spans(spaces: Iterable[Space]) -> list[Span]:
    return [Span(space.name, *ends) for space in spaces for ends in pairwise(space.bounds)]


def pack(
    data: Indexed,
    views: Mapping[str, View],
    build: Callable[[Span, list[Entries]], Block] | None = None,
) -> Blocks[Block]:
    """Blocks for every space that a view has its rows in. Without values, an entry counts 1."""
    rows = dict.fromkeys(data.relations[v.relation][v.columns[0]] for v in views.values())
    source = partial(_viewed, data.spaces, data.relations, dict(views))
    return route(data.chunks, source, [data.spaces[name] for name in rows], build or grouped)


def regroup(
    blocks: Blocks[T], source: Callable[[T], Iterable[Entries]], spaces: Sequence[Space]
) -> Blocks[Block]:
    """Blocks for ``spaces``, in that order, from the entries that ``source`` finds in each."""
    return route(blocks, source, spaces, grouped)


def route(
    blocks: Blocks[T],
    source: Callable[[T], Iterable[Entries]],
    spaces: Sequence[Space],
    build: Callable[[Span, list[Entries]], Any],
) -> Blocks[Any]:
    """``build`` gets each part's entries, in no particular order, with rows counted in the span."""
    targets = spans(spaces)
    return blocks.exchange(
        partial(_split, source, targets), partial(_merge, build, targets), len(targets)
    )


def reshuffled(blocks: Blocks[Block], space: Space) -> Blocks[Block]:
    """The same blocks, which Spark can now read from its shuffle files with no grouping to do."""
    numbers = {span: number for number, span in enumerate(spans([space]))}
    again = blocks.exchange(lambda b: [(numbers[b.span], b)], lambda _, own: own[0], len(numbers))
    list(again.map(lambda _: None))
    return again


def transposed(block: Block, part: str, name: str, space: str) -> Entries:
    """A part's entries with rows and columns swapped, bound for ``name`` in ``space``."""
    entries = block.part(part)
    return Entries(name, space, [entries.columns, entries.rows + block.span.start], entries.values)


def _viewed(
    spaces: dict[str, Space],
    relations: dict[str, tuple[str, ...]],
    views: dict[str, View],
    chunk: Chunk,
) -> Iterator[Entries]:
    own = {name: view for name, view in views.items() if view.relation == chunk.relation}
    names = relations[chunk.relation]
    indexes = {
        column: spaces[names[column]].find(chunk.ids[column]).take(chunk.positions[column])
        for column in {column for view in own.values() for column in view.columns}
    }
    for name, view in own.items():
        keys = [indexes[column] for column in view.columns]
        payload = chunk.payload
        values = payload[VALUE] if VALUE in payload else np.ones_like(keys[0], "f4")
        if TOKEN in payload:
            keys.append(payload[TOKEN].astype(np.int32))
        space = names[view.columns[0]]
        yield Entries(name, space, keys, values, payload.get(TIME), view.merge, payload.get(EVENT))


def _split(
    source: Callable[[T], Iterable[Entries]], targets: list[Span], block: T
) -> Iterator[tuple[int, Entries]]:
    for entries in source(block):
        numbers = [n for n, span in enumerate(targets) if span.space == entries.space]
        sizes = [targets[number].size for number in numbers]
        order, starts = _by_span(entries.keys[0], sizes)
        for number, (start, stop) in zip(numbers, pairwise(starts), strict=True):
            if start < stop:
                chosen = order[start:stop]
                rows, *columns = (key.take(chosen) for key in entries.keys)
                rows = (rows - targets[number].start).astype(np.min_scalar_type(max(sizes)))
                cells = {
                    name: None if (own := getattr(entries, name)) is None else own.take(chosen, 0)
                    for name in ("values", "times", "events")
                }
                yield number, entries._replace(keys=[rows, *columns], **cells)  # type: ignore[arg-type]


def _by_span(rows: Array, sizes: list[int]) -> tuple[Array, Array]:
    if sum(sizes) <= 4 * len(rows):
        owners = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes).take(rows)
    else:
        owners = np.searchsorted(np.cumsum(sizes), rows, side="right").astype(np.int32)
    return split(owners, len(sizes))


def _merge(
    build: Callable[[Span, list[Entries]], Any], targets: list[Span], number: int, pieces: list[Any]
) -> Any:
    parts = []
    for name in sorted({piece.part for piece in pieces}):
        own = [piece for piece in pieces if piece.part == name]
        own.sort(key=lambda piece: piece.keys[-1][0])  # which leaves transposed columns sorted
        keys = [np.concatenate(k, dtype=np.int32) for k in zip(*(p.keys for p in own), strict=True)]
        values = np.concatenate([piece.values for piece in own])
        times = _filled([(piece.times, len(piece.values)) for piece in own], np.int64(NO_TIME))
        events = _filled([(piece.events, len(piece.values)) for piece in own], np.uint8(0))
        parts.append(own[0]._replace(keys=keys, values=values, times=times, events=events))
    return build(targets[number], parts)


def _filled(pieces: list[tuple[Array | None, int]], blank: np.generic) -> Array | None:
    """A column that only some pieces may have, each given with its length."""
    if all(own is None for own, _ in pieces):
        return None
    return np.concatenate([np.full(size, blank) if own is None else own for own, size in pieces])


def grouped(span: Span, parts: list[Entries]) -> Block:
    return Block(
        span, {e.part: group(span.size, e.keys, e.values, e.times, e.merge) for e in parts}
    )
