"""Who is scored, and what may be listed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.engine.packing import Block, View
from hashrec_spark.engine.spaces import Relation, Space
from hashrec_spark.errors import ConfigError
from hashrec_spark.families.data import INTERACTIONS, model_relation
from hashrec_spark.kernels.grouping import Merge, group
from hashrec_spark.layout import Layout
from hashrec_spark.lists.settings import RecommendSettings

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

QUERIES, ALLOW, DENY, EXCLUDE = "queries", "allow", "deny", "exclude"
"""The settings that name a side input. Its relation, and its part of a block, are named alike."""


def axes(layout: Layout, mode: str) -> tuple[tuple[int, ...], int]:
    """Which id columns make a query, and which one is listed."""
    last = len(layout.keys) - 1
    if last > 1 and mode in ("users", "similar_users"):
        raise ConfigError(f"recommend.mode = {mode} needs users and items, and this is a tensor.")
    return {
        "items": (tuple(range(last)), last),
        "users": ((last,), 0),
        "similar_items": ((last,), last),
        "similar_users": ((0,), 0),
    }[mode]


def side_columns(layout: Layout, mode: str) -> dict[str, tuple[int, ...]]:
    """Which id columns each side input has."""
    query, target = axes(layout, mode)
    return {
        QUERIES: query,
        ALLOW: (target,),
        DENY: (target,),
        EXCLUDE: tuple(range(len(layout.keys))),
    }


def side_relations(
    layout: Layout, mode: str, frames: Mapping[str, DataFrame]
) -> tuple[dict[str, Relation], dict[str, View]]:
    """What ``models.data.prepare`` needs in order to take in the side inputs."""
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


def listed_order(space: Space, popularity: Array) -> Array:
    """The entities that may be listed, most popular first: the one order that breaks ties."""
    eligible = space.occurs_in(INTERACTIONS, model_relation(space.name)) & ~space.occurs_in(DENY)
    if space.has(ALLOW):
        eligible &= space.occurs_in(ALLOW)
    found = np.flatnonzero(eligible)
    return found[np.argsort(-popularity[found], kind="stable")].astype(np.int32)


def excluded(block: Block, settings: RecommendSettings) -> Csr:
    """What each row of a block must not be given."""
    seen = block.part(INTERACTIONS) if settings.exclude_seen else Csr.empty(block.span.size)
    return united(seen, block.parts[EXCLUDE]) if EXCLUDE in block.parts else seen


def united(a: Csr, b: Csr) -> Csr:
    keys = [np.concatenate((a.rows, b.rows)), np.concatenate((a.columns, b.columns))]
    return group(len(a.indptr) - 1, keys, np.ones(len(keys[0]), np.float32), None, Merge.SUM)


def as_rows(lists: Array) -> Csr:
    """(n, k) lists that end in -1, as sparse rows."""
    present = lists >= 0
    indptr = np.concatenate(([0], np.cumsum(present.sum(axis=1))))
    return Csr(indptr, lists[present].astype(np.int32), np.ones(indptr[-1], np.float32))
