"""Predictions for given rows: (user, item) pairs, or a tensor's sources and target."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.families.base import LIKES, Parameters
from hashrec_spark.families.choice import family_of
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.layout import Layout

_NUMBERS_AT_ONCE = 2**22


def predict(
    layout: Layout, model: Parameters, trained: ModelSettings, rerank: bool, keys: Sequence[Array]
) -> Array:
    """float32 (n,) for index columns. An entity that never trained scores as its rows are."""
    widths = (np.prod(rows.blank.shape[1:]) for rows in model.entities.values())
    step = max(1, _NUMBERS_AT_ONCE // int(sum(widths)))
    rows, own = np.stack(keys).astype(np.int32), family_of(layout).predict
    parts = [
        own(layout, model, trained, rerank, rows[:, at : at + step])
        for at in range(0, rows.shape[1], step)
    ]
    return np.concatenate([np.empty(0), *parts], dtype=np.float32)


def known(layout: Layout, model: Parameters, keys: Sequence[Array]) -> Array:
    """Whether the model has learned every entity of a row."""
    pairs = zip(layout.keys, keys, strict=True)
    return np.asarray(np.all([model.entities[s, LIKES].take(own) > 0 for s, own in pairs], axis=0))
