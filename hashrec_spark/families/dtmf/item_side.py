"""Put the item side together from a model's arrays, and keep its tables among them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.core.item_side import TABLES, ItemSide, blends, prefixed, within
from hashrec_spark.core.item_tables import ItemTables
from hashrec_spark.core.reading import Reading
from hashrec_spark.families.base import CODES, KNOWN, LIKES, Parameters
from hashrec_spark.families.data import Data, is_goal
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.sides import FACTORS
from hashrec_spark.kernels.timeline import KINDS, LIKE
from hashrec_spark.layout import ITEM, Layout

DETAILS = "details"
"""JSON: how values were read, the data's clock, and what the blend measured."""
PLACE = "place"
"""int32: an item's row in the tables, since its index depends on the data at hand."""


def details_of(model: Parameters) -> dict[str, Any]:
    return dict(json.loads(model.shared[DETAILS].tobytes())) if DETAILS in model.shared else {}


def low_ratings_end(model: Parameters) -> float:
    """The greatest rating that the model takes for a dislike; minus infinity without a scale."""
    return float(details_of(model).get("reading", {}).get("like_above", -np.inf))


def as_details(details: Mapping[str, Any]) -> Array:
    return np.frombuffer(json.dumps(details).encode(), np.uint8)


def reading_of(layout: Layout, model: Parameters, trained: DTMFSettings) -> Reading:
    """How the model read values, for the event types of ``layout``.

    A type that it never met is the goal, or else the least kind of evidence.
    """
    details = details_of(model)
    above = trained.positive_above if trained.objective == "ranking" else None
    reading = Reading(
        **details.get("reading", {"counts": layout.values == "count", "positive_above": above})
    )
    known = dict(zip(details.get("events", ()), reading.kinds, strict=False))
    types = zip(layout.events or ("",), is_goal(layout), strict=True)
    kinds = tuple(LIKE if goal else known.get(name) or KINDS - 1 for name, goal in types)
    return replace(reading, kinds=kinds)


def item_side(data: Data, model: Parameters, trained: DTMFSettings) -> ItemSide:
    """Indexed like the items of ``data``."""
    found, arrays = model.entities, dict(model.shared)
    arrays.pop(DETAILS, None)
    arrays |= {n: found[ITEM, n].whole() for n in (CODES, FACTORS, LIKES) if (ITEM, n) in found}
    arrays["hashes"] = data.spaces[ITEM].hashes.whole()
    if blends(arrays) and (ITEM, KNOWN) in found:
        places = np.where(found[ITEM, KNOWN].whole(), found[ITEM, PLACE].whole(), -1)
        if not np.array_equal(places, np.arange(len(arrays[f"{TABLES}features"]))):
            tables = ItemTables.of(within(arrays, TABLES)).renumbered(places)
            arrays |= prefixed(tables.arrays(), TABLES)
    reading = asdict(reading_of(data.layout, model, trained))
    own = {"settings": trained.model_dump(), "reading": reading, "events": data.layout.events}
    return ItemSide(arrays, details_of(model) | own)
