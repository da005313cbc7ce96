"""Group entries by entity into blocks of sparse rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hashrec_spark.arrays import NO_TIME, Array, Csr
from hashrec_spark.core.history import History
from hashrec_spark.engine.base import Blocks, T
from hashrec_spark.engine.base import Span as Span
from hashrec_spark.engine.chunks import Chunk
from hashrec_spark.engine.narrow import Narrow
from hashrec_spark.engine.spaces import Indexed, Space, by_block, grouped_by
from hashrec_spark.kernels.grouping import Merge, group
from hashrec_spark.layout import EVENT, TIME, VALUE

TOKEN = "token"
"""A relation's column of numbers that are the entries' columns as they stand."""
_FEWEST_ROWS = 100  # of a block that is divided for the sake of idle cores


@dataclass(frozen=True)
class Block:
    span: Span
    parts: dict[str, Csr]
    """Sparse rows by name, each with a row for every entity of the span."""
    history: History | None = None
    """Users' events as they came, where those have times or types."""

    def __reduce__(self) -> tuple[Any, ...]:
        def narrow(arrays: Any) -> Any:
            return arrays and arrays._make(map(Narrow, arrays))

        parts = {name: narrow(entries) for name, entries in self.parts.items()}
        return Block, (self.span, parts, narrow(self.history))

    def part(self, name: str) -> Csr:
        """A part that received no entries is empty."""
        return self.parts.get(name) or Csr.empty(self.span.size)

    def take(self, span: Span) -> Block:
        """The entities of a span within its own."""
        rows = np.arange(span.start, span.stop) - self.span.start
        parts = {name: entries.take(rows) for name, entries in self.parts.items()}
        return replace(
            self, span=span, parts=parts, history=self.history and self.history.take(rows)
        )


class Entries(NamedTuple):
    """Loose entries on their way to the part of that name, in the blocks of ``space``."""

    part: str
    space: str
    keys: list[Any]
    """int32 index columns. The first is the row, which may be as ``Space.keys`` gives it."""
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
    return [span for space in spaces for span in space.spans]


def pack(
    data: Indexed,
    views: Mapping[str, View],
    build: Callable[[Span, list[Entries]], Block] | None = None,
) -> Blocks[Block]:
    """Blocks for every space that a view has its rows in. Without values, an entry counts 1.

    A row with an id that its space lacks is left out.
    """
    rows = dict.fromkeys(data.relations[v.relation][v.columns[0]] for v in views.values())
    viewed = partial(_viewed, data.spaces, data.relations)
    chunks: Blocks[Any] = data.chunks
    direct = dict(views)
    for name, view in views.items():
        first, *others = (data.spaces[data.relations[view.relation][c]] for c in view.columns)
        if others and others[0].apart:  # so its ids can be found only in their own blocks
            backwards = {name: direct.pop(name)._replace(columns=view.columns[::-1])}
            turned = route(data.chunks, partial(viewed, backwards), others, partial(_turned, first))
            turned.release()
            chunks = chunks.union(turned)
    source = partial(_chunk_or_entries, partial(viewed, direct))
    return route(chunks, source, [data.spaces[name] for name in rows], build or grouped)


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
    """``build`` gets each part's entries, in no particular order, with rows counted in the span.

    Entries whose row is not in the space are left out.
    """
    targets = spans(spaces)
    split = partial(_split, source, {s.name: (s.bounds, s.cuts) for s in spaces}, targets)
    texts = {space.name: space for space in spaces if space.apart}
    return blocks.exchange(split, partial(_merge, build, targets, texts), targets)


def reshuffled(blocks: Blocks[Block], space: Space) -> Blocks[Block]:
    """The same blocks, which Spark can now read from its shuffle files with no grouping to do."""
    numbers = {span: number for number, span in enumerate(space.spans)}
    again = blocks.exchange(lambda b: [(numbers[b.span], b)], lambda _, own: own[0], space.spans)
    list(again.map(lambda _: None))
    return again


def divided(blocks: Blocks[Any]) -> Blocks[Any]:
    """Smaller blocks, where there are too few of them to keep every core busy to the end."""
    labels = [label for label in blocks.labels if isinstance(label, Span)]
    if not labels or (most := max(span.size for span in labels) // _FEWEST_ROWS) < 2:
        return blocks
    cores = blocks.engine.cores
    if len(labels) % cores == 0 or (parts := min(-(-3 * cores // len(labels)), most)) < 2:
        return blocks
    firsts = {span: parts * number for number, span in enumerate(labels)}
    # Each keeps the label of the whole, and so is brought what that would have been.
    return blocks.send(partial(_divide, firsts, parts), [s for s in labels for _ in range(parts)])


def _divide(firsts: dict[Span, int], parts: int, block: Block) -> Iterator[tuple[int, Block]]:
    space, start, _ = span = block.span
    for part, ends in enumerate(pairwise(start + n * span.size // parts for n in range(parts + 1))):
        if ends[0] < ends[1]:
            yield firsts[span] + part, block.take(Span(space, *ends))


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
        column: spaces[names[column]].keys(chunk, column)
        for column in {column for view in own.values() for column in view.columns}
    }
    for name, view in own.items():
        keys = [indexes[column] for column in view.columns]
        payload = chunk.payload
        values = payload[VALUE] if VALUE in payload else np.ones(len(keys[0]), "f4")
        tokens = [payload[TOKEN].astype(np.int32)] if TOKEN in payload else []
        cells = values, payload.get(TIME), view.merge, payload.get(EVENT)
        yield _known(Entries(name, names[view.columns[0]], keys + tokens, *cells), len(keys))


def _chunk_or_entries(viewed: Callable[[Chunk], Iterable[Entries]], given: Any) -> Any:
    return viewed(given) if isinstance(given, Chunk) else given


def _turned(space: Space, span: Span, parts: list[Entries]) -> list[Entries]:
    return [e._replace(space=space.name, keys=[e.keys[1], e.keys[0] + span.start]) for e in parts]


def _taken(entries: Entries, chosen: Array) -> Entries:
    cells: dict[str, Any] = {
        name: None if (own := getattr(entries, name)) is None else own.take(chosen, 0)
        for name in ("values", "times", "events")
    }
    return entries._replace(keys=[key.take(chosen) for key in entries.keys], **cells)


def _known(entries: Entries, columns: int = 1) -> Entries:
    """Those with no -1 among their first keys."""
    lacking = [k < 0 for k in entries.keys[:columns] if not _is_text(k) and k.min(initial=0) < 0]
    return _taken(entries, np.flatnonzero(~np.any(lacking, axis=0))) if lacking else entries


def _is_text(key: Any) -> bool:
    return isinstance(key, pa.Array)


def _split(
    source: Callable[[T], Iterable[Entries]],
    spaces: dict[str, tuple[tuple[int, ...], tuple[int, ...]]],
    targets: list[Span],
    block: T,
) -> Iterator[tuple[int, Entries]]:
    for entries in map(_known, source(block)):
        first = next(n for n, span in enumerate(targets) if span.space == entries.space)
        (bounds, cuts), rows = spaces[entries.space], entries.keys[0]
        if _is_text(rows):
            yield from ((first + n, _taken(entries, chosen)) for n, chosen in by_block(rows, cuts))
            continue
        sizes = np.diff(bounds)
        if bounds[-1] <= 4 * len(rows):
            owners = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes).take(rows)
        else:
            owners = np.searchsorted(bounds[1:], rows, side="right")
        for number, chosen in grouped_by(owners, len(sizes)):
            own = _taken(entries, chosen)
            own.keys[0] = (own.keys[0] - bounds[number]).astype(np.min_scalar_type(sizes.max()))
            yield first + number, own


def _merge(
    build: Callable[[Span, list[Entries]], Any],
    targets: list[Span],
    apart: dict[str, Space],
    number: int,
    pieces: list[Any],
) -> Any:
    parts, span = [], targets[number]
    for name in sorted({piece.part for piece in pieces}):
        own = [piece for piece in pieces if piece.part == name]
        if not _is_text(own[0].keys[-1]):
            own.sort(key=lambda piece: piece.keys[-1][0])  # which leaves transposed columns sorted
        keys: list[Any] = [
            pa.concat_arrays(key) if _is_text(key[0]) else np.concatenate(key, dtype=np.int32)
            for key in zip(*(piece.keys for piece in own), strict=True)
        ]
        if _is_text(keys[0]):
            ids = keys[0].dictionary_encode()
            found = apart[span.space].find(ids.dictionary) - np.int32(span.start)
            keys[0] = found.take(np.asarray(ids.indices))
        values = np.concatenate([piece.values for piece in own])
        times = _filled([(piece.times, len(piece.values)) for piece in own], np.int64(NO_TIME))
        events = _filled([(piece.events, len(piece.values)) for piece in own], np.uint8(0))
        parts.append(_known(own[0]._replace(keys=keys, values=values, times=times, events=events)))
    return build(span, [part for part in parts if len(part.values)])


def _filled(pieces: list[tuple[Array | None, int]], blank: np.generic) -> Array | None:
    """A column that only some pieces may have, each given with its length."""
    if all(own is None for own, _ in pieces):
        return None
    return np.concatenate([np.full(size, blank) if own is None else own for own, size in pieces])


def grouped(span: Span, parts: list[Entries]) -> Block:
    return Block(
        span, {e.part: group(span.size, e.keys, e.values, e.times, e.merge) for e in parts}
    )
