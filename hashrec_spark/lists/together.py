"""``bought_together``: for each item, those that share its baskets more than chance explains."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core.candidates import Origin
from hashrec_spark.engine.base import Shared
from hashrec_spark.engine.packing import Block
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.families.cooccurrence import Histories, Recipe, tables
from hashrec_spark.families.data import Data
from hashrec_spark.layout import ITEM
from hashrec_spark.lists import driver
from hashrec_spark.lists.baskets import baskets
from hashrec_spark.lists.lists import Lister
from hashrec_spark.lists.rules import SharedRules
from hashrec_spark.lists.scored import Offers, Scored, eligible
from hashrec_spark.lists.settings import RecommendSettings

# These were chosen on validation baskets.
_RECIPE = Recipe(by_length=0.5, by_row=0, by_column=0.1)
_DOUBT = 10  # an item in this many baskets has its pairs believed by half


def lister(
    data: Data, positive_above: float, settings: RecommendSettings, rules: SharedRules | None
) -> Lister:
    """The score of b for a grows with (P(b | a) - P(b)) / P(b)^0.1. Long baskets count less."""
    space, blocks = data.spaces[ITEM], baskets(data, positive_above)
    sums, whole = np.zeros((3, len(space))), 0.0
    for items, own, weight in blocks.map(_survey):
        sums[:, items] += own
        whole += weight
    popularity, partners, weights = sums[0].astype(np.int32), sums[1], sums[2]

    listed = np.isin(np.arange(len(space)), eligible(space, rules))
    widths = np.minimum(partners, max(4 * settings.k, settings.candidates if rules else 0))
    (pairs,) = tables(data.engine, blocks, lambda b: [b], [_RECIPE], popularity, widths, listed)
    blocks.release()

    chance = weights[pairs.columns] / whole
    shared = pairs.values * popularity[pairs.columns] ** _RECIPE.by_column
    excess = (shared / weights[pairs.rows] - chance) * chance**-_RECIPE.by_column
    # Neither step changes a list. They make the scores in several items' lists worth adding up.
    excess *= (popularity / (popularity + _DOUBT))[pairs.rows]
    pairs = pairs._replace(values=(excess * np.abs(excess)).astype(np.float32))
    plug = _Partners(data.engine.share(pairs), len(space))
    counts = Sharded.of(data.engine, [popularity])
    return driver.neighbours(data, space, plug, counts, settings, rules, scans=False)


def _survey(block: Histories) -> tuple[Array, Array, float]:
    """Each item's baskets, partners and weight of baskets; and the weight of all baskets."""
    entries = block.entries
    items, places = np.unique(entries.columns, return_inverse=True)
    lengths, rows = entries.lengths, entries.rows
    weights = np.maximum(lengths, 1) ** -_RECIPE.by_length
    sums = [np.bincount(places, own) for own in (None, lengths[rows] - 1, weights[rows])]
    return items, np.stack(sums), float(weights.sum())


@dataclass(frozen=True)
class _Partners:
    pairs: Shared[Csr]
    size: int
    numbers_a_query: int = 0

    def scorer(self) -> Scored:
        return Scored(self.size, "bought_together", Origin.model)

    def queries(self, block: Block, keys: Array) -> Offers:
        return Offers.of(self.pairs.load().take(keys[0]))
