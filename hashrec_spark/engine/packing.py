"""Group entries by entity into blocks of sparse rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hashrec_spark.arrays import Csr
from hashrec_spark.core.history import History
from hashrec_spark.engine.base import Blocks, T
from hashrec_spark.engine.base import Span as Span
from hashrec_spark.engine.chunks import Chunk
from hashrec_spark.engine.entries import Entries as Entries
from hashrec_spark.engine.entries import known
from hashrec_spark.engine.entries import route as route
from hashrec_spark.engine.entries import spans as spans
from hashrec_spark.engine.narrow import narrowed
from hashrec_spark.engine.spaces import Indexed, Space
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
            return arrays and arrays._make(narrowed(arrays))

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


class View(NamedTuple):
    """How a relation becomes a part."""

    relation: str
    columns: tuple[int, ...] = (0, 1)
    """Which of its id columns to use, starting with the row's."""
    merge: Merge = Merge.SUM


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
        yield known(Entries(name, names[view.columns[0]], keys + tokens, *cells), len(keys))


def _chunk_or_entries(viewed: Callable[[Chunk], Iterable[Entries]], given: Any) -> Any:
    return viewed(given) if isinstance(given, Chunk) else given


def _turned(space: Space, span: Span, parts: list[Entries]) -> list[Entries]:
    return [e._replace(space=space.name, keys=[e.keys[1], e.keys[0] + span.start]) for e in parts]


def grouped(span: Span, parts: list[Entries]) -> Block:
    return Block(
        span, {e.part: group(span.size, e.keys, e.values, e.times, e.merge) for e in parts}
    )
