"""What the blend knows of the items, beside their factors. All of it is bounded an item."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr, from_half, to_half
from hashrec_spark.kernels import columns as c
from hashrec_spark.kernels import timeline

_PRIOR_USERS = 5  # a ratio of an item's counts is shrunk as if by this many average users


class ItemTables(NamedTuple):
    features: Array
    """float32 (items, 16), as ``kernels.columns`` names them."""
    neighbours: Csr
    """For each item, those that occur with it, best first."""
    following: Csr
    """For each item, those that come next."""
    attributes: Csr
    """For each item, its tokens' TF-IDF weights, of length 1."""
    by_attribute: Csr
    """For each of those tokens, some items that have it."""
    traits: Array
    """The profile tokens that many users share, ascending."""
    by_trait: Csr
    """For each of those, the items that its users choose more than others do."""

    @property
    def users(self) -> Array:
        """How many users each item has."""
        return np.asarray(np.exp2(self.features[:, c.POPULARITY]) - 1)

    def arrays(self) -> dict[str, Array]:
        """As they are stored and broadcast."""
        found = {"features": to_half(self.features), "traits": self.traits}
        for name, table in zip(self._fields, self, strict=True):
            if isinstance(table, Csr):
                columns = table.columns.astype(np.min_scalar_type(table.columns.max(initial=0)))
                found[f"{name}.indptr"], found[f"{name}.columns"] = table.indptr, columns
                found[f"{name}.values"] = to_half(table.values)
        return found

    @classmethod
    def of(cls, arrays: Mapping[str, Array]) -> ItemTables:
        def table(name: str) -> Csr:
            indptr, columns, values = (arrays[f"{name}.{part}"] for part in Csr._fields)
            return Csr(np.array(indptr), columns.astype(np.int32), from_half(values))

        tables = {name: table(name) for name in cls._fields if name not in arrays}
        return cls(features=from_half(arrays["features"]), traits=arrays["traits"], **tables)

    def renumbered(self, places: Array) -> ItemTables:
        """For other indexes: ``places`` has each item's row here, or -1."""
        known, rows = places >= 0, np.maximum(places, 0)
        indexes = np.full(len(self.features), -1, np.int32)
        indexes[places[known]] = np.flatnonzero(known)

        def by_row(table: Csr) -> Csr:
            table = table.take(rows)
            return table.where(np.repeat(known, table.lengths))

        def by_column(table: Csr) -> Csr:
            table = table._replace(columns=indexes[table.columns])
            return table.where(table.columns >= 0)

        return ItemTables(
            self.features[rows] * known[:, None],
            by_column(by_row(self.neighbours)),
            by_column(by_row(self.following)),
            by_row(self.attributes),
            by_column(self.by_attribute),
            self.traits,
            by_column(self.by_trait),
        )


def item_features(tallies: Array, new: Array) -> Array:
    """From ``kernels.timeline.tally``: popularity, and each other count against its usual share."""
    users = tallies[:, timeline.USERS]
    usual = tallies.sum(axis=0, dtype=np.float64) / max(users.sum(dtype=np.float64), 1)
    counted = [timeline.GOALS, timeline.DISLIKES, timeline.LATELY]
    counted += [timeline.TRENDS + 1, timeline.TRENDS, timeline.TRENDS + 2, timeline.EARLY]
    counted += [timeline.STRENGTH, *range(timeline.DISLIKES + 1, timeline.LATELY)]
    features = np.zeros((len(users), 16), np.float32)
    features[:, c.POPULARITY] = np.log2(1 + users)
    for column, source in enumerate(counted, c.GOAL_RATE):
        if usual[source]:
            prior = max(_PRIOR_USERS * usual[source], 0.5)
            expected = users * usual[source] + prior
            features[:, column] = np.log2((tallies[:, source] + prior) / expected)
    features[:, c.ITEM_AGE] = np.log2(1 + 100 * np.minimum(tallies[:, timeline.AGE], 1))
    features[:, c.NEW] = new
    return features
