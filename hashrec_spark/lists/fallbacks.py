"""Lists for those whom the model cannot serve."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.engine.packing import Block
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.families.data import INTERACTIONS, TRUST, Data, liked
from hashrec_spark.kernels.ranking import most_voted
from hashrec_spark.kernels.topk import catalogue, nearest
from hashrec_spark.lists.filters import as_rows, united
from hashrec_spark.lists.lists import Origin, Ranked

CHOICES = 64
"""How many of a trustee's likes vote."""
# A lone trustee's vote is worth the likes of this share of all users, and at least this share of
# the most popular item's. So it says most where popularity says least.
_VOTE_IN_USERS, _LEAST_VOTE = 0.06, 0.5


def most_popular(order: Array, excluded: Csr, k: int) -> Array:
    """The first ``k`` of ``order`` that each row may be given: a scan in which everything ties."""
    size = 1 + max(order.max(initial=0), excluded.columns.max(initial=0))
    head = catalogue(
        np.zeros((size, 1), np.uint64), 4, order[: k + excluded.lengths.max(initial=0)]
    )
    return nearest(head, np.zeros((len(excluded.lengths), 1), np.uint64), k, excluded)[0]


def top_up(ranked: Ranked, order: Array, popularity: Array, excluded: Csr) -> None:
    """Fill every short list with popular targets, scored below what it already holds."""
    short = np.flatnonzero(ranked.targets[:, -1] < 0)
    if not (len(short) and len(order)):
        return
    held, k = ranked.targets[short], ranked.targets.shape[1]
    extra = most_popular(order, united(excluded.take(short), as_rows(held)), k)
    lengths = (held >= 0).sum(axis=1)
    ceiling = np.where(lengths > 0, ranked.scores[short, lengths - 1], 1)
    rows, places = np.nonzero(held < 0)
    added = extra[rows, places - lengths[rows]]
    at = short[rows], places
    ranked.targets[at], ranked.origins[at] = added, Origin.popular
    ranked.scores[at] = ceiling[rows] - 1 + popularity[added] / (popularity[order[0]] + 1)


class Choices(NamedTuple):
    """The most popular likes of those whom a user without likes trusts."""

    slots: Sharded
    """int32, for each user: their row of ``items``, or -1."""
    items: Sharded
    """int32 (trustees, CHOICES), padded with -1."""


def choices_for(data: Data, likes: Sharded, popularity: Sharded, positive_above: float) -> Choices:
    """``likes`` counts each user's."""
    trusted = np.zeros(len(likes), np.bool_)
    for trustees in data.blocks.map(partial(_trusted_by_the_cold, likes), len(likes)):
        trusted[trustees] = True
    numbers = np.where(trusted, np.cumsum(trusted, dtype=np.int32) - 1, np.int32(-1))
    slots = Sharded.of(data.engine, [numbers])
    own = partial(_choices_of, slots, popularity, positive_above)
    found = data.blocks.map(own, int(trusted.sum()) * 4 * CHOICES)
    return Choices(slots, Sharded.of(data.engine, found))


def _trusted_by_the_cold(likes: Sharded, block: Block) -> Array:
    cold = np.flatnonzero(likes.slice(block.span.start, block.span.stop) == 0)
    return np.unique(block.part(TRUST).take(cold).columns)


def _choices_of(slots: Sharded, popularity: Sharded, positive_above: float, block: Block) -> Array:
    wanted = np.flatnonzero(slots.slice(block.span.start, block.span.stop) >= 0)
    likes = liked(block.part(INTERACTIONS).take(wanted), positive_above)
    items = np.argsort(-popularity.whole(), kind="stable")
    rows = likes.rows.astype(np.int64)
    ranks = np.sort(rows << 32 | np.argsort(items).take(likes.columns)) & 0xFFFFFFFF
    places = np.arange(len(rows)) - likes.indptr[rows]
    kept = places < CHOICES
    choices = np.full((len(wanted), CHOICES), -1, np.int32)
    choices[rows[kept], places[kept]] = items[ranks[kept]]
    return choices


def from_trustees(
    links: Csr, choices: Choices, order: Array, popularity: Array, excluded: Csr, k: int
) -> tuple[Array, Array, Array]:
    """Which rows have a trustee who likes something, and those rows' lists and scores."""
    links, table = choices.items.against(links._replace(columns=choices.slots.take(links.columns)))
    links = links.where(table[links.columns, 0] >= 0)
    served = np.flatnonzero(links.lengths)
    links, excluded = links.take(served), excluded.take(served)
    # Many trustees say more than few, but not in proportion.
    totals = np.bincount(links.rows, links.values, len(served)) / np.sqrt(links.lengths)
    links = links._replace(values=(links.values / totals[links.rows]).astype(np.float32))
    prior = (popularity / (popularity.max() + 1)).astype(np.float32)
    gain = np.zeros(len(prior), np.float32)
    gain[order] = max(_VOTE_IN_USERS * len(choices.slots) / (popularity.max() + 1), _LEAST_VOTE)
    start = most_popular(order, excluded, k)
    return served, *most_voted(links, table, excluded, prior, gain, start)
