"""The end of a training or an update: the solver, the tables, new items, and the users' codes."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core import content
from hashrec_spark.core.exposure import lift_of_new
from hashrec_spark.core.item_side import LIFT, NETWORKS, SOLVER, TABLES, ItemSide, prefixed, within
from hashrec_spark.core.signals import Users
from hashrec_spark.engine.base import Shared, one_thread
from hashrec_spark.engine.packing import Block
from hashrec_spark.engine.routes import Made
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.families.base import CODES, LIKES, Parameters
from hashrec_spark.families.data import INTERACTIONS
from hashrec_spark.families.dtmf import item_tables
from hashrec_spark.families.dtmf.alternation import Alternation, Chooser
from hashrec_spark.families.dtmf.item_side import DETAILS, PLACE, as_details
from hashrec_spark.families.dtmf.sides import FACTORS, USERS
from hashrec_spark.families.dtmf.survey import Survey
from hashrec_spark.kernels.columns import NEW
from hashrec_spark.layout import ITEM, USER

USER_GRAM = "user_gram"
"""float64: the sum of the outer products of the users' factors, for an update to solve against."""
_USERS_AT_ONCE = 4096


def finished(
    state: Alternation, shared: dict[str, Array], details: dict[str, Any], attributes: Csr
) -> Parameters:
    """``shared`` has the blend's networks, if there is a blend. ``attributes`` are TF-IDF rows."""
    data, entities, embedding = state.data, dict(state.arrays), state.embedding
    if embedding is None:
        return Parameters(entities, shared | {DETAILS: as_details(details)})
    items = {name: entities[ITEM, name].whole() for name in (FACTORS, CODES, LIKES)}
    if state.neighbours is None:  # else links have drawn the codes together, and they must stay so
        side = data.engine.share(ItemSide(items | embedding._asdict(), {}))
        own = entities[USER, FACTORS], entities[USER, CODES], state.chosen.get(USERS)
        entities |= data.arrays(data.blocks, partial(_user_codes, side, *own))[1]
        side.release()
    shared, details = shared | prefixed(state.solver()._asdict(), SOLVER), details | {LIFT: 0}
    shared[USER_GRAM] = state.user_gram
    if within(shared, NETWORKS):
        tables = item_tables.build(data, state.packed.survey, attributes, None)
        with one_thread():
            both = content.with_new_items(tables, embedding, items[FACTORS], items[CODES])
        arrays = {FACTORS: both[0], CODES: both[1], PLACE: np.arange(len(both[0]), dtype=np.int32)}
        entities |= {(ITEM, n): Sharded.of(data.engine, [rows]) for n, rows in arrays.items()}
        shared |= prefixed(tables.arrays(), TABLES)
        if tables.features[:, NEW].any():
            arrays["hashes"] = data.spaces[ITEM].hashes.whole()
            details[LIFT] = lift(ItemSide(shared | arrays, details), state.packed.survey)
    return Parameters(entities, shared | {DETAILS: as_details(details)})


def lift(side: ItemSide, survey: Survey) -> float:
    with one_thread():
        factors, seen = side.factors(survey.sample)
        nothing = Csr.empty(len(factors))
        users = Users(survey.sample, factors, survey.sample_traits, nothing, nothing)
        return lift_of_new(side.signals, side.network(exclude_seen=True), users, seen)


def _user_codes(
    side: Shared[ItemSide], factors: Sharded, codes: Sharded, chosen: Chooser | None, block: Block
) -> Made:
    own, found = (rows.slice(*block.span[1:]) for rows in (factors, codes))
    found, rows = found.copy(), np.arange(block.span.size)
    rows = rows[chosen(block.span)] if chosen else rows
    for some in np.split(rows, range(_USERS_AT_ONCE, len(rows), _USERS_AT_ONCE)):
        found[some] = side.load().codes(own[some], block.part(INTERACTIONS).take(some))
    return block.span, None, {(USER, CODES): found}
