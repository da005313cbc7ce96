"""Fold a few users into a model, as serving does, without reading the others' histories.

The items that training has learned stay as they are. The data must hold the whole histories of the
``CHANGED`` users and of everyone who has met an item that training did not learn.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hashrec_spark.arrays import Array, from_half
from hashrec_spark.core import content
from hashrec_spark.core.item_side import LIFT, TABLES, ItemSide, blends, prefixed
from hashrec_spark.engine.base import Shared, one_thread
from hashrec_spark.engine.packing import Block
from hashrec_spark.engine.routes import Made
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.engine.spaces import Space
from hashrec_spark.families.base import CODES, KNOWN, LIKES, Fitted, Parameters
from hashrec_spark.families.data import (
    GUESTS,
    INTERACTIONS,
    ITEMS_TABLE,
    PROFILES,
    TRUST,
    Data,
    liked,
)
from hashrec_spark.families.dtmf import amending, arrivals, finishing
from hashrec_spark.families.dtmf.amending import ADDED, ARRIVED
from hashrec_spark.families.dtmf.item_side import DETAILS, PLACE, as_details, details_of, item_side
from hashrec_spark.families.dtmf.objectives import Ranking
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.sides import FACTORS, ITEMS, TRUSTEES, USERS, Summary
from hashrec_spark.families.dtmf.survey import Survey, survey
from hashrec_spark.families.dtmf.update import require_known_items
from hashrec_spark.families.stored import CHANGED, GONE, STATE, WRITTEN
from hashrec_spark.kernels.bits import pack
from hashrec_spark.kernels.columns import NEW
from hashrec_spark.kernels.terms import term
from hashrec_spark.layout import ITEM, USER

_USERS_AT_ONCE = 4096


def fold_in_some(
    data: Data, settings: DTMFSettings, model: Parameters
) -> tuple[Fitted, dict[str, Array]]:
    """The model with each entity's ``STATE``, and what ``amending`` lays over its shared arrays."""
    side, surveyed = item_side(data, model, settings), survey(data, settings)
    then, span = side.details["clock"]
    # Among a few users, one wrong date could be the latest of all.
    now = surveyed.now if 0 < surveyed.now - then <= span else then
    details = details_of(model) | {"clock": (now, span)}
    side = ItemSide(side.arrays, {**side.details, "clock": details["clock"]})

    items = {
        n: np.array(rows.whole()) for (space, n), rows in model.entities.items() if space == ITEM
    }
    arrived = _solve_items(data, side, items)
    recent: dict[str, Array] = {}
    if arrived.any() and blends(side.arrays):
        recent, details[LIFT] = _add_to_tables(data, side, surveyed, items, arrived)
    recent[DETAILS] = as_details(details)
    items[KNOWN], items[STATE] = items[KNOWN] | arrived, arrived * WRITTEN
    entities = model.entities | {(ITEM, n): Sharded.of(data.engine, [a]) for n, a in items.items()}

    own = {name: items[name] for name in (FACTORS, CODES, LIKES)}
    unpaired = {name: rows for name, rows in side.arrays.items() if not name.startswith(TABLES)}
    shared = data.engine.share(ItemSide(unpaired | own, side.details))
    users = {name: rows for (space, name), rows in model.entities.items() if space == USER}
    if (name := TRUSTEES.key(False)[1]) in users:
        users[name] = data.trustees.bring(users[name])
    fold_in = _Users(shared, data.spaces[USER], users, settings)
    counts, arrays = data.arrays(data.blocks, fold_in, 2 * settings.width)
    shared.release()
    entities |= arrays
    changed, gained = map(int, np.sum(counts, axis=0))
    figures = {"changed_users": changed, "gained_users": gained, "new_items": int(arrived.sum())}
    return Fitted(Parameters(entities, amending.amended(model.shared, recent)), figures), recent


def _solve_items(data: Data, side: ItemSide, items: dict[str, Array]) -> Array:
    """Change the rows of the items that have arrived since training, and mark those."""
    known = items[KNOWN]
    # Training leaves a digest on each item that has likes, and an update none.
    untrained = items[ITEMS.history[1]] == 0
    arrived = ~known & data.spaces[ITEM].occurs_in(INTERACTIONS, GUESTS, ITEMS_TABLE)
    arrived |= untrained & (items[LIKES] > 0)
    if ARRIVED in side.arrays:
        arrived |= untrained & np.isin(items[PLACE], np.flatnonzero(side.arrays[ARRIVED]))
    items[LIKES][arrived], items[FACTORS][arrived] = 0, 0
    if untrained.any():
        for own, likes, factors in arrivals.solved(
            data, side, untrained, side.arrays[finishing.USER_GRAM]
        ):
            arrived[own], items[LIKES][own], items[FACTORS][own] = True, likes, factors
    require_known_items(items[LIKES], known)
    with one_thread():
        bits = side.embedding(from_half(items[FACTORS][arrived]), is_query=False)
    items[CODES][arrived] = pack(bits)
    return np.asarray(arrived)


def _add_to_tables(
    data: Data, side: ItemSide, surveyed: Survey, items: dict[str, Array], arrived: Array
) -> tuple[dict[str, Array], float]:
    """The arrivals' tables, in the order of ``PLACE``, and the lift of the items without users."""
    added, known = arrivals.tables(data, side, surveyed, arrived), items[KNOWN]
    lift = side.details[LIFT]
    if (new := added.features[:, NEW] > 0).any():
        tables = amending.joined(side.signals.tables, added, arrived)
        with one_thread():
            both = content.with_new_items(tables, side.embedding, items[FACTORS], items[CODES])
        items[FACTORS][new], items[CODES][new] = (rows[new] for rows in both)
        own = {name: items[name] for name in (FACTORS, CODES)} | prefixed(tables.arrays(), TABLES)
        lift = finishing.lift(ItemSide({**side.arrays, **own}, {**side.details, LIFT: 0}), surveyed)
    kept = np.flatnonzero(known | arrived)  # an id that only a filter names is no item
    items[PLACE][arrived & ~known] = np.arange(known.sum(), len(kept))
    order = kept[np.argsort(items[PLACE][kept])]
    return prefixed(added.renumbered(order).arrays(), ADDED) | {ARRIVED: arrived[order]}, lift


@dataclass(frozen=True)
class _Users:
    """Gives a block's rows, and how many of its users have changed and have been gained."""

    side: Shared[ItemSide]
    space: Space
    earlier: dict[str, Sharded]
    settings: DTMFSettings

    def __call__(self, block: Block) -> Made:
        side, (_, start, stop) = self.side.load(), block.span
        occurs_in = partial(self.space.occurs_in, start=start, stop=stop)
        changed, present = occurs_in(CHANGED), occurs_in(INTERACTIONS, TRUST, PROFILES)
        names = FACTORS, CODES, LIKES, KNOWN, USERS.history[1]
        found = {name: self.earlier[name].slice(start, stop).copy() for name in names}
        gained = int((changed & present).sum() - (changed & found[KNOWN]).sum())
        rows = np.flatnonzero(changed)
        for some in np.split(rows, range(_USERS_AT_ONCE, len(rows), _USERS_AT_ONCE)):
            if not len(some):
                continue
            seen = block.part(INTERACTIONS).take(some)
            likes = side.reading.preferences(seen, block.history and block.history.take(some))
            factors = side.solver.factors(likes, side.arrays[FACTORS], [*self._trust(block, some)])
            found[FACTORS][some], found[CODES][some] = factors, side.codes(factors, seen)
            found[LIKES][some] = likes.lengths
        found[KNOWN][rows], found[USERS.history[1]][rows] = True, 0
        found[STATE] = changed * np.where(present, WRITTEN, GONE)
        return block.span, (len(rows), gained), {(USER, n): own for n, own in found.items()}

    def _trust(self, block: Block, rows: Array) -> Iterator[Any]:
        links, trustees = (
            liked(block.part(TRUST).take(rows)),
            self.earlier.get(TRUSTEES.key(False)[1]),
        )
        if trustees and len(links.values):
            summaries = dict.fromkeys((INTERACTIONS, TRUST), Summary.of([links]))
            weights = Ranking(self.settings, summaries).coefficients(TRUST, discrete=False)
            yield term(*trustees.against(links), weights)
