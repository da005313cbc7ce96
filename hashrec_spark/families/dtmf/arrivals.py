"""Items that training never learned: their factors, and their rows of the blend's tables.

Each update works them out again from all their users, so nothing adds up from night to night.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core import content
from hashrec_spark.core.fold_in import Solver
from hashrec_spark.core.item_side import ItemSide
from hashrec_spark.core.item_tables import ItemTables, item_features
from hashrec_spark.engine.base import Shared
from hashrec_spark.engine.packing import Block
from hashrec_spark.families import cooccurrence
from hashrec_spark.families.cooccurrence import Histories
from hashrec_spark.families.data import INTERACTIONS, Data
from hashrec_spark.families.dtmf import item_tables
from hashrec_spark.families.dtmf.item_tables import Visible
from hashrec_spark.families.dtmf.sides import FACTORS
from hashrec_spark.families.dtmf.survey import Survey
from hashrec_spark.kernels import timeline
from hashrec_spark.kernels.grouping import split
from hashrec_spark.layout import ITEM, USER

_PARTNERS, _ARRIVALS = 100, 16  # in the row of an arrival; among the partners of another item
Solved = tuple[Array, Array, Array]
"""Some items, their numbers of likes, and their factors."""


def solved(data: Data, side: ItemSide, untrained: Array, user_gram: Array) -> Iterator[Solved]:
    """The ``untrained`` items that have likes. Their users are placed by their other likes."""
    trained = np.where(untrained[:, None], np.uint16(0), side.arrays[FACTORS])
    shared = data.engine.share((side.reading, side.solver, trained, untrained))
    solver, parts = side.solver._replace(gram=user_gram), data.blocks.count
    found = data.blocks.exchange(partial(_send, shared, parts), partial(_solve, solver), parts)
    yield from filter(None, found.consume(lambda own: own))
    shared.release()


def _send(shared: Shared[Any], parts: int, block: Block) -> Iterator[tuple[int, Any]]:
    reading, solver, factors, untrained = shared.load()
    likes = reading.preferences(block.part(INTERACTIONS), block.history)
    likes = likes.take(np.flatnonzero(likes.where(untrained[likes.columns]).lengths))
    users = solver.factors(likes.where(~untrained[likes.columns]), factors)
    likes = likes.where(untrained[likes.columns])
    for part in np.unique(likes.columns % parts):
        own = likes.where(likes.columns % parts == part)
        yield int(part), (block.span.start, own.columns, own.values, users[own.rows])


def _solve(solver: Solver, _: int, pieces: list[Any]) -> Solved | None:
    if not pieces:
        return None
    columns = zip(*(piece[1:] for piece in sorted(pieces, key=lambda p: p[0])), strict=True)
    liked, values, users = map(np.concatenate, columns)
    items, rows = np.unique(liked, return_inverse=True)
    order, indptr = split(rows.astype(np.int32), len(items))
    likes = Csr(indptr, order.astype(np.int32), values[order])
    return items, likes.lengths, solver.factors(likes, users)


def tables(data: Data, side: ItemSide, survey: Survey, arrived: Array) -> ItemTables:
    """The features of the ``arrived`` items, the pairs that hold one, and everyone's attributes."""
    size, (now, span) = len(arrived), side.details["clock"]
    visible = Visible(side.reading, None, data.spaces[USER].hashes, data.spaces[ITEM].hashes)
    tallies = item_tables.tallied(data, visible, now, span)
    attributes = content.tf_idf(data.attributes())
    users = np.where(arrived, tallies[:, timeline.USERS], side.signals.users)
    unmet = users + tallies[:, timeline.DISLIKES] == 0
    new = np.where(arrived, unmet & (attributes.lengths > 0), side.signals.new)
    features = item_features(tallies, new) * arrived[:, None]

    earlier = side.signals.tables.neighbours, side.signals.tables.following
    paired = [Csr.empty(size)] * 2
    if users[arrived].any():
        recipes = item_tables.RECIPES[: 1 + (survey.timed and len(earlier[1].columns) > 0)]
        read = partial(_of_holders, visible, survey, data.engine.share(arrived))
        build = partial(cooccurrence.tables, data.engine, data.blocks, read, recipes, users)
        both = build(arrived * _PARTNERS), build(~arrived * _ARRIVALS, arrived)
        for number, (own, others) in enumerate(zip(*both, strict=True)):
            others = others.where(others.values >= _least(earlier[number], arrived)[others.rows])
            paired[number] = Csr.stack([others, own]).take(np.arange(size) + size * arrived)
    by_attribute = content.by_attribute(attributes, users, new)
    none = np.empty(0, np.int32), Csr.empty(0)
    return ItemTables(features, paired[0], paired[1], attributes, by_attribute, *none)


def _of_holders(
    visible: Visible, survey: Survey, arrived: Shared[Array], block: Block
) -> list[Histories]:
    found = []
    for number, entries, seeds in item_tables.histories(visible, survey, block):
        rows = np.flatnonzero(entries.where(arrived.load()[entries.columns]).lengths)
        found.append(Histories(number, entries.take(rows), seeds[rows]))
    return found


def _least(table: Csr, arrived: Array) -> Array:
    """The value that a partner needed in training, in order to enter each row."""
    table = table.where(~arrived[table.columns])
    return np.where(table.lengths > 0, np.append(table.values, 0)[table.indptr[1:] - 1], 0)
