"""Fold new and changed entities into a model, and leave every other row as it is."""

from __future__ import annotations

from functools import partial

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.core import content
from hashrec_spark.core.item_side import blends
from hashrec_spark.engine.packing import Span
from hashrec_spark.engine.routes import Made
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.errors import DataError
from hashrec_spark.families.base import KNOWN, LIKES, Fitted, Parameters
from hashrec_spark.families.data import Data
from hashrec_spark.families.dtmf import starts
from hashrec_spark.families.dtmf.alternation import Alternation
from hashrec_spark.families.dtmf.finishing import finished
from hashrec_spark.families.dtmf.item_side import details_of, reading_of
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.sides import ITEMS, Packed
from hashrec_spark.families.dtmf.trainer import embedding_of
from hashrec_spark.layout import ITEM

_STEPS = 6  # a new row starts from zero, so it needs more than in training
_SWEEPS = 2  # the second lets new users and new items see each other


def fold_in(data: Data, settings: DTMFSettings, model: Parameters) -> Fitted:
    solving = settings.model_copy(update={"solver_steps": _STEPS})
    state = Alternation(
        data, solving, Packed(data, settings, reading_of(data.layout, model, settings))
    )
    state.embedding = embedding_of(model)
    codes = state.rows_in(model, discrete=True)
    if set(codes) != set(state.pairs):
        raise DataError("The current model was trained without trust. Train afresh to add it.")
    require_known_items(state.arrays[ITEM, LIKES].whole(), model.entities[ITEM, KNOWN].whole())
    changed, figures = {}, {}
    for side in state.pairs:
        digests = state.arrays[side.history], model.entities[side.history]
        compare = partial(_compared, *digests, model.entities[side.space, KNOWN])
        counts, masks = data.arrays(data.engine.spread(data.spaces[side.space].spans), compare)
        changed[side] = masks[side.space, "changed"]
        codes[side] = codes[side][0], masks[side.space, "same"]
        figures[f"changed_{side.prefix.rstrip('_') or side.space}s"] = sum(counts)
    state.chosen = {side: partial(_rows, mask) for side, mask in changed.items()}

    first_codes: starts.Start = starts.ones
    if settings.relaxed_iterations:
        earlier = state.rows_in(model, False)
        # Factors that came from attributes were never trained, and must pull at no user.
        trained = model.entities[ITEM, KNOWN].whole()
        if blends(model.shared):
            trained = trained & (model.entities[ITEM, LIKES].whole() > 0)
        earlier[ITEMS] = earlier[ITEMS][0], Sharded.of(data.engine, [trained])
        state.begin(starts.Kept(earlier, starts.zeros), discrete=False)
        for _ in range(_SWEEPS):
            state.sweep(discrete=False)
        if state.embedding:
            state.fold_in_users()
        first_codes = state.signs()
    state.begin(starts.Kept(codes, first_codes), discrete=True)
    for _ in range(min(settings.iterations, _SWEEPS)):
        state.sweep(discrete=True)
    survey, attributes = state.packed.survey, content.tf_idf(data.attributes())
    details = details_of(model) | survey.details(data.layout, survey.now)
    return Fitted(finished(state, model.shared, details, attributes), figures)


def require_known_items(likes: Array, known: Array) -> None:
    """New rows are placed among the known ones, so those must hold most of the likes."""
    if (share := likes[~known].sum() / max(likes.sum(), 1)) > 0.5:
        raise DataError(
            f"{share:.0%} of the likes are of items that the current model has never seen, which "
            "is too many for an update. Check that the ids are spelled as before (`7.0` is not "
            "`7`), or train afresh with `hashrec run`."
        )


def _compared(now: Sharded, then: Sharded, known: Sharded, span: Span) -> Made:
    same = (_rows(now, span) == _rows(then, span)) & _rows(known, span)
    return span, int(np.sum(~same)), {(span.space, "changed"): ~same, (span.space, "same"): same}


def _rows(mask: Sharded, span: Span) -> Array:
    rows: Array = mask.slice(span.start, span.stop)
    return rows
