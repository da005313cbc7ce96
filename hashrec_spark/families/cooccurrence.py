"""Build an item table from blocks of histories. Its size is bounded an item, as is its cost."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.engine.base import Blocks, Engine, Shared, T
from hashrec_spark.engine.narrow import narrowed
from hashrec_spark.kernels.cooccurrence import Anchors, pair_rows
from hashrec_spark.kernels.grouping import split

_ANCHORS = 5000  # about the most histories that one item's row is counted from
_ENTRIES_A_PART = 8_000_000


class Recipe(NamedTuple):
    """A pair counts its history's length to the power ``-by_length``, and is then divided by the
    popularity of its row's item to the power ``by_row`` and of its column's to ``by_column``."""

    ordered: bool = False
    """Count only what is near in a history, whose values are places back, and mostly forwards."""
    by_length: float = 0.5
    by_row: float = 0.5
    by_column: float = 0.5


class Histories(NamedTuple):
    """What one block gives to a table."""

    number: int
    """Orders the blocks, and so the sums."""
    entries: Csr
    seeds: Array
    """uint64: a hash of each history's id."""


@dataclass(frozen=True)
class _Plan:
    recipes: tuple[Recipe, ...]
    bounds: tuple[int, ...]
    arrays: Shared[tuple[Array, Array, Array]]


class _Piece(NamedTuple):
    """The histories of one block that one part of a table needs."""

    table: int
    number: int
    entries: Csr
    anchors: Array
    """A bit for each entry: whether its item's row is counted from this history."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Piece, (*self[:2], Csr(*narrowed(self.entries)), self.anchors)


def tables(
    engine: Engine,
    blocks: Blocks[T],
    read: Callable[[T], list[Histories]],
    recipes: list[Recipe],
    popularity: Array,
    widths: Array,
    listed: Array | None = None,
) -> list[Csr]:
    """A table a recipe: each item's best ``widths`` partners, best first, in one shuffle.

    ``read`` gives a block's histories for each recipe, and ``popularity`` counts the histories
    that hold each item. The result does not depend on how the items are divided among tasks.
    If given, ``listed`` marks the only items that may be partners.
    """
    cost = np.cumsum(np.minimum(popularity, _ANCHORS) + 1)
    parts = 2 * max(1, round(cost[-1] / _ENTRIES_A_PART / 2))
    bounds = (0, *(np.searchsorted(cost, np.arange(1, parts) * cost[-1] / parts)), len(cost))
    listed = np.ones(len(widths), np.bool_) if listed is None else listed
    arrays = engine.share((popularity, widths.astype(np.int64), listed))
    plan = _Plan(tuple(recipes), tuple(map(int, bounds)), arrays)
    built = blocks.exchange(partial(_send, plan, read), partial(_build, plan), parts)
    found = list(built.consume(lambda rows: rows, 8 * len(recipes) * int(widths.sum())))
    arrays.release()
    return [Csr.stack(own) for own in zip(*found, strict=True)]


def _send(
    plan: _Plan, read: Callable[[T], list[Histories]], block: T
) -> Iterator[tuple[int, _Piece]]:
    popularity = plan.arrays.load()[0]
    for table, (number, entries, seeds) in enumerate(read(block)):
        draws = (seeds % np.uint64(2**20) / 2**20).astype(np.float32).repeat(entries.lengths)
        sampled = draws * popularity.astype(np.float32).take(entries.columns) < _ANCHORS
        for part, (start, stop) in enumerate(pairwise(plan.bounds)):
            anchors = sampled & (entries.columns >= start) & (entries.columns < stop)
            kept = np.repeat(np.diff(entries.places_where(anchors)[0]) > 0, entries.lengths)
            own = entries.where(kept)
            own = own if plan.recipes[table].ordered else own._replace(values=own.values[:0])
            yield part, _Piece(table, number, own, np.packbits(anchors[kept]))


def _build(plan: _Plan, part: int, pieces: list[_Piece]) -> list[Csr]:
    (popularity, widths, listed), (start, stop) = plan.arrays.load(), plan.bounds[part : part + 2]
    popularity, found = np.maximum(popularity, 1).astype(np.float32), []
    for table, recipe in enumerate(plan.recipes):
        own = sorted((p for p in pieces if p.table == table), key=lambda p: p.number)
        histories = Csr.stack([piece.entries for piece in own])
        marks = [np.unpackbits(piece.anchors, count=len(piece.entries.columns)) for piece in own]
        places = np.flatnonzero(np.concatenate(marks).view(np.bool_)).astype(np.int32)
        order, indptr = split(histories.columns.take(places) - np.int32(start), stop - start)
        anchors = Anchors(indptr, histories.rows.take(places).take(order), places.take(order))
        weights = np.maximum(histories.lengths, 1).astype(np.float32) ** -recipe.by_length
        scales = popularity**-recipe.by_column * listed
        rows = pair_rows(anchors, histories, weights, scales, widths[start:stop], recipe.ordered)
        mine = popularity[start:stop]
        scales = np.maximum(mine / _ANCHORS, 1) * mine**-recipe.by_row
        found.append(rows._replace(values=rows.values * np.repeat(scales, rows.lengths)))
    return found
