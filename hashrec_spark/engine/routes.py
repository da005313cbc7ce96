"""Make arrays that stay on the executors, and bring blocks the rows of them that they need."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from hashrec_spark.arrays import Array, aligned
from hashrec_spark.engine.base import Blocks, Span, T
from hashrec_spark.engine.sharded import Key, Resident, ShardBuilder, Sharded, blank_of, joined
from hashrec_spark.engine.tasks import Beside

if TYPE_CHECKING:
    from hashrec_spark.engine.spaces import Space

Made = tuple[Span, Any, dict[Key, Any]]
"""A block's span, some small figures, and its rows of some arrays of that space."""
_Piece = tuple[Array, Any]


def make_arrays(
    blocks: Blocks[T], function: Callable[[T], Made], apart: Collection[str], row_bytes: int = 32
) -> tuple[list[Any], dict[Key, Sharded]]:
    """Every block's figures, and the arrays. Those of the spaces ``apart`` stay where they are."""
    spans = [label for label in blocks.labels if isinstance(label, Span)]
    size = row_bytes * sum(span.size for span in spans if span.space not in apart)
    if any(span.space in apart for span in spans):
        made = Beside(blocks.settle(function))
        results = made.blocks.map(partial(_for_driver, apart), size)
    else:
        results = blocks.map(function, size)
    figures, blanks = [], {}
    builders: dict[Key, ShardBuilder] = {}
    for span, own, arrays in results:
        figures.append(own)
        for key, rows in arrays.items():
            if span.space in apart:
                blanks[key] = rows
            else:
                builders.setdefault(key, ShardBuilder(blocks.engine)).add(rows)
    found = {key: builder.finish() for key, builder in builders.items()}
    for key, blank in blanks.items():
        shards = [Resident(made, n, s, key) for n, s in enumerate(spans) if s.space == key[0]]
        found[key] = Sharded(tuple(shards), (0, *(shard.span.stop for shard in shards)), blank)
    return figures, found


def _for_driver(apart: Collection[str], made: Made) -> Made:
    span, figures, arrays = made
    blanks = {key: blank_of(rows) for key, rows in arrays.items()}
    return span, figures, blanks if span.space in apart else arrays


class Routes:
    """Which rows of a space each of some blocks needs. Only for a space that is apart is there
    anything to do: its blocks are told once, and then send those rows of any array."""

    def __init__(self, blocks: Blocks[T], space: Space, wanted: Callable[[T], Array]) -> None:
        """The blocks have a ``span``. ``wanted`` gives indexes, in any order and with repeats."""
        self._labels, self._requests = blocks.labels, None
        if space.apart:
            ask = partial(_ask, wanted, space.bounds, {s: n for n, s in enumerate(blocks.labels)})
            self._requests = blocks.exchange(ask, lambda _, own: list(own), space.spans)

    def bring(self, array: Sharded) -> Sharded:
        """The array for ``take``, ``gather`` and ``against`` in a function of those blocks."""
        if self._requests is None or not array.apart:
            return array
        replies = self._requests.send(partial(_reply, array), self._labels)
        return _Brought((), (0, len(array)), array.blank, Beside(replies))


def _ask(
    wanted: Callable[[Any], Array], bounds: tuple[int, ...], numbers: dict[Any, int], block: Any
) -> Iterator[tuple[int, tuple[int, Array]]]:
    rows = np.sort(wanted(block))
    rows = rows[np.diff(rows, prepend=-1) > 0]
    for owner, (start, stop) in enumerate(pairwise(np.searchsorted(rows, bounds))):
        if start < stop:
            yield owner, (numbers[block.span], rows[start:stop])


def _reply(array: Sharded, requests: list[tuple[int, Array]]) -> Iterator[tuple[int, _Piece]]:
    return ((asker, (rows, array.take(rows))) for asker, rows in requests)


@dataclass(frozen=True)
class _Brought(Sharded):
    pieces: Beside[_Piece]

    def gather(self, rows: Array) -> tuple[Any, Array]:
        pieces = self.pieces.values
        assert pieces is not None
        if len(pieces) != 1:
            pieces[:] = [self._joined(pieces)]
        ((indexes, table),) = pieces
        places = np.searchsorted(indexes, rows).astype(np.int32)
        if rows.size and not np.array_equal(np.append(indexes, -1)[places], rows):
            raise LookupError("A task has read rows that it did not ask for.")
        return table, places

    def _joined(self, pieces: list[_Piece]) -> _Piece:
        pieces.sort(key=lambda piece: piece[0][0])
        indexes = np.concatenate([np.empty(0, np.int32), *(piece[0] for piece in pieces)])
        if not isinstance(self.blank, np.ndarray):
            return indexes, joined([self.blank, *(piece[1] for piece in pieces)])
        table, stop = aligned((len(indexes), *self.blank.shape[1:]), self.blank.dtype), len(indexes)
        while pieces:  # each is freed as it is copied, since together they may fill a worker
            rows = pieces.pop()[1]
            table[stop - len(rows) : stop] = rows
            stop -= len(rows)
        return indexes, table
