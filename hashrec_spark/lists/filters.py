"""Who is scored, and what may be listed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.engine.packing import Span, View
from hashrec_spark.engine.spaces import Relation, Space
from hashrec_spark.errors import ConfigError
from hashrec_spark.families.data import (
    GUESTS,
    INTERACTIONS,
    ITEMS_TABLE,
    PROFILES,
    TRUST,
    Data,
    model_relation,
)
from hashrec_spark.layout import Layout

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

QUERIES, ALLOW, DENY, EXCLUDE = "queries", "allow", "deny", "exclude"
"""The settings that name a side input. Its relation, and its part of a block, are named alike."""


def axes(layout: Layout, mode: str) -> tuple[tuple[int, ...], int]:
    """Which id columns make a query, and which one is listed."""
    last = len(layout.keys) - 1
    if last > 1 and mode not in ("items", "similar_items"):
        raise ConfigError(f"recommend.mode = {mode} needs users and items, and this is a tensor.")
    return {
        "items": (tuple(range(last)), last),
        "users": ((last,), 0),
        "similar_items": ((last,), last),
        "bought_together": ((last,), last),
        "trending": ((), last),
        "similar_users": ((0,), 0),
    }[mode]


def side_columns(layout: Layout, mode: str) -> dict[str, tuple[int, ...]]:
    """Which id columns each side input has."""
    query, target = axes(layout, mode)
    return ({QUERIES: query} if query else {}) | {
        ALLOW: (target,),
        DENY: (target,),
        EXCLUDE: tuple(range(len(layout.keys))),
    }


def side_relations(
    layout: Layout, mode: str, frames: Mapping[str, DataFrame]
) -> tuple[dict[str, Relation], dict[str, View]]:
    """What ``families.data.prepare`` needs in order to take in the side inputs."""
    columns = side_columns(layout, mode)
    relations = {
        name: Relation(frame, tuple(layout.keys[column] for column in columns[name]))
        for name, frame in frames.items()
    }
    views = {
        name: View(name, tuple(range(len(columns[name]))))
        for name in frames
        if len(columns[name]) > 1
    }
    return relations, views


def unfiltered(data: Data) -> Data:
    """The same packed rows, as if there were no ``allow``, ``deny`` or ``exclude``."""
    spaces = {}
    for name, space in data.spaces.items():
        columns = (("" if r in (ALLOW, DENY, EXCLUDE) else r, at) for r, at in space.columns)
        spaces[name] = replace(space, columns=tuple(columns))
    return replace(data, indexed=replace(data.indexed, spaces=spaces))


def listed_order(space: Space, popularity: Array, start: int = 0) -> Array:
    """The entities that may be listed, most popular first: the one order that breaks ties.

    ``popularity`` is of the entities from ``start`` on, and the result counts from there.
    """
    stop = start + len(popularity)
    known = space.occurs_in(*own_relations(space), start=start, stop=stop)
    found = np.flatnonzero(known & allowed(space, start, stop))
    return found[np.argsort(-popularity[found], kind="stable")].astype(np.int32)


def allowed(space: Space, start: int, stop: int) -> Array:
    """Whether ``allow`` and ``deny`` pass each entity of a range."""
    passed = ~space.occurs_in(DENY, start=start, stop=stop)
    return passed & space.occurs_in(ALLOW, start=start, stop=stop) if space.has(ALLOW) else passed


def asked(space: Space, span: Span) -> Array:
    """Whether each entity of a span gets a list."""
    sources = [QUERIES] if space.has(QUERIES) else [*own_relations(space), TRUST]
    return space.occurs_in(*sources, start=span.start, stop=span.stop)


def own_relations(space: Space) -> tuple[str, ...]:
    """An id that only a filter names is not an entity."""
    return INTERACTIONS, GUESTS, ITEMS_TABLE, PROFILES, model_relation(space.name)
