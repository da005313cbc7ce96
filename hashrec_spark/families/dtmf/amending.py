"""Lay the few item rows of an update over the tables of a training, which are stored only once."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from hashrec_spark.arrays import Array, Csr, to_half
from hashrec_spark.core.item_side import TABLES, prefixed, within
from hashrec_spark.core.item_tables import ItemTables

ARRIVED = "arrived"
"""bool, for each row of the tables: whether an update, and no training, has made it."""
ADDED = "added."
"""Starts the names of the ``ItemTables`` of those items."""


def amended(shared: Mapping[str, Array], recent: Mapping[str, Array]) -> dict[str, Array]:
    """``shared`` may be amended already: what an earlier update added is replaced."""
    found = {**shared, **{name: own for name, own in recent.items() if not name.startswith(ADDED)}}
    if added := within(recent, ADDED):
        earlier, arrived = ItemTables.of(within(shared, TABLES)), recent[ARRIVED]
        if len(earlier.features) < len(arrived):
            rows = np.arange(len(arrived))
            earlier = earlier.renumbered(np.where(rows < len(earlier.features), rows, -1))
        found |= prefixed(joined(earlier, ItemTables.of(added), arrived).arrays(), TABLES)
    return found


def joined(earlier: ItemTables, added: ItemTables, arrived: Array) -> ItemTables:
    return earlier._replace(
        features=np.where(arrived[:, None], added.features, earlier.features),
        neighbours=_merged(earlier.neighbours, added.neighbours, arrived),
        following=_merged(earlier.following, added.following, arrived),
        attributes=added.attributes,
        by_attribute=added.by_attribute,
    )


def _merged(earlier: Csr, added: Csr, arrived: Array) -> Csr:
    """Rows stay best first."""

    def keys(table: Csr) -> Array:
        return np.asarray((table.rows.astype(np.int64) << 16) - to_half(table.values))

    earlier = earlier.where(~(arrived[earlier.rows] | arrived[earlier.columns]))
    places = np.searchsorted(keys(earlier), keys(added), side="right")
    columns = np.insert(earlier.columns, places, added.columns)
    return Csr(
        earlier.indptr + added.indptr, columns, np.insert(earlier.values, places, added.values)
    )
