"""What trustees like: a signal of the blend and, without it, the lists of users who only trust."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core.candidates import Candidates, Origin, Reasons
from hashrec_spark.core.nearest import Nearest, Vectors, scattered
from hashrec_spark.core.rules import as_rows
from hashrec_spark.engine.packing import Block, spans
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.families.base import LIKES
from hashrec_spark.families.data import TRUST, Data, liked
from hashrec_spark.families.dtmf.item_tables import Visible
from hashrec_spark.families.plug import NearestPlug, Plug
from hashrec_spark.kernels import topk
from hashrec_spark.kernels.ranking import first_allowed, most_voted
from hashrec_spark.kernels.timeline import LIKE, last_of_each
from hashrec_spark.kernels.topk import Catalogue
from hashrec_spark.layout import ITEM, USER

CHOICES = 64
"""How many of a trustee's likes vote: the most popular of their latest."""
# A lone trustee's vote is worth the likes of this share of all users, and at least this share of
# the most popular item's. So it says most where popularity says least.
_VOTE_IN_USERS, _LEAST_VOTE = 0.06, 0.5


class Choices(NamedTuple):
    slots: Sharded
    """int32, for each user: their row of ``items``, or -1."""
    items: Sharded
    """int32 (trustees, CHOICES): their most popular likes, padded with -1."""

    @classmethod
    def of(
        cls, data: Data, visible: Visible, popularity: Sharded, likes: Sharded | None = None
    ) -> Choices:
        """Of all trustees or, given the users' ``likes``, of those trusted by users with none."""
        users = data.spaces[USER]
        trusted = users.occurs_in(TRUST, column=1) & (likes is None)
        for trustees in (
            data.blocks.map(partial(_trusted_by_the_cold, likes), len(users)) if likes else ()
        ):
            trusted[trustees] = True
        numbers = np.where(trusted, np.cumsum(trusted, dtype=np.int32) - 1, np.int32(-1))
        slots = Sharded.of(data.engine, [numbers])
        own = partial(_choices_of, slots, popularity, visible)
        found = data.blocks.map(own, int(trusted.sum()) * 4 * CHOICES)
        return cls(slots, Sharded.of(data.engine, found))

    def votes(self, links: Csr) -> tuple[Csr, Array]:
        """Each truster's weights for the rows of a table of choices, and that table."""
        links, table = self.items.against(links._replace(columns=self.slots.take(links.columns)))
        links = links.where(table[links.columns, 0] >= 0)
        # Many trustees say more than few, but not in proportion.
        totals = np.bincount(links.rows, links.values, len(links.lengths))[links.rows]
        weights = links.values / (totals / np.sqrt(links.lengths[links.rows]))
        return links._replace(values=weights.astype(np.float32)), table

    def voters(self, block: Block, rows: Array) -> tuple[Csr, Csr]:
        """The same for some users of a block, with the table as sparse rows."""
        links, table = self.votes(liked(block.part(TRUST).take(rows)))
        needed, places = np.unique(links.columns, return_inverse=True)
        return links._replace(columns=places.astype(np.int32)), as_rows(table[needed])

    def vote(self, popularity: Array) -> float:
        return max(_VOTE_IN_USERS * len(self.slots) / float(popularity.max() + 1), _LEAST_VOTE)


def some_only_trust(data: Data, likes: Sharded) -> bool:
    users = data.spaces[USER]
    return users.has(TRUST) and any(
        (users.occurs_in(TRUST, start=a, stop=b, column=0) & (likes.slice(a, b) == 0)).any()
        for _, a, b in spans([users])
    )


def beside(nearest: NearestPlug, data: Data, visible: Visible, k: int) -> Plug:
    """``nearest`` and, only if someone needs them, the trustees' choices."""
    likes, popularity = (nearest.model.entities[space, LIKES] for space in (USER, ITEM))
    if not some_only_trust(data, likes):
        return nearest
    return _Plug(nearest, Choices.of(data, visible, popularity, likes), k)


@dataclass(frozen=True)
class _Users:
    vectors: Vectors
    voters: Csr
    """For a user without likes, the weight of each row of ``choices``."""
    choices: Array

    def __len__(self) -> int:
        return len(self.vectors)

    def take(self, rows: Array) -> _Users:
        return _Users(self.vectors.take(rows), self.voters.take(rows), self.choices)


@dataclass(frozen=True)
class _Plug:
    nearest: NearestPlug
    choices: Choices
    k: int
    numbers_a_query: int = 0

    def scorer(self) -> _Scorer:
        nearest = self.nearest.scorer()
        prior = (nearest.likes / (nearest.likes.max() + 1)).astype(np.float32)
        return _Scorer(nearest, prior, self.choices.vote(nearest.likes), self.k)

    def queries(self, block: Block, keys: Array) -> _Users:
        vectors = self.nearest.queries(block, keys)
        links = liked(block.part(TRUST).take(keys[0] - block.span.start))
        return _Users(vectors, *self.choices.votes(links.where(~vectors.known[links.rows])))


class _Eligible(NamedTuple):
    learned: Catalogue
    order: Array
    gain: Array


@dataclass(frozen=True)
class _Scorer:
    nearest: Nearest
    prior: Array
    vote: float
    k: int

    @property
    def log_odds(self) -> float:
        return self.nearest.log_odds

    def catalogue(self, order: Array, build: topk.Builder = topk.catalogue) -> _Eligible:
        gain = np.zeros(len(self.prior), np.float32)
        gain[order] = self.vote
        return _Eligible(self.nearest.catalogue(order, build), order, gain)

    def candidates(
        self,
        catalogue: _Eligible,
        queries: _Users,
        excluded: Csr,
        depth: int,
        also: Array | None = None,
    ) -> Candidates:
        near = self.nearest.candidates(catalogue.learned, queries.vectors, excluded, depth, also)
        if not len(rows := np.flatnonzero(queries.voters.lengths)):
            return near
        voters, excluded = queries.voters.take(rows), excluded.take(rows)
        start = first_allowed(catalogue.order, excluded, self.k)
        if also is not None:
            start = np.hstack((start, also[rows]))
        weights = self.prior, catalogue.gain
        items, scores = most_voted(voters, queries.choices, excluded, *weights, start, 2 * self.k)
        voted = Candidates(items, scores, np.full(items.shape, Origin.trust, np.uint8))
        return scattered(len(queries), (np.arange(len(queries)), near), (rows, voted))

    def explain(
        self, catalogue: _Eligible, queries: _Users, excluded: Csr, depth: int, lists: Array
    ) -> Reasons:
        own = self.nearest.explain(catalogue.learned, queries.vectors, excluded, depth, lists)
        if len(rows := np.flatnonzero(queries.voters.lengths)):
            asked = queries.voters.take(rows), queries.choices, excluded.take(rows)
            _, scores = most_voted(*asked, self.prior, catalogue.gain, lists[rows], 1)
            own.signals[rows] = np.where(scores[:, :-1] > 2 * self.prior[lists[rows]], 1, 2)
        return own._replace(names=(*own.names, "trust", "popular"))


def _trusted_by_the_cold(likes: Sharded, block: Block) -> Array:
    cold = np.flatnonzero(likes.slice(block.span.start, block.span.stop) == 0)
    return np.unique(block.part(TRUST).take(cold).columns)


def _choices_of(slots: Sharded, popularity: Sharded, visible: Visible, block: Block) -> Array:
    wanted = np.flatnonzero(slots.slice(block.span.start, block.span.stop) >= 0)
    history = visible.latest(visible(block), 2 * CHOICES).take(wanted)
    history = history.where(visible.reading.kinds_of(history) == LIKE)
    likes = history.entries.where(last_of_each(history.entries))
    items = np.argsort(-popularity.whole(), kind="stable")
    rows = likes.rows.astype(np.int64)
    ranks = np.sort(rows << 32 | np.argsort(items).take(likes.columns)) & 0xFFFFFFFF
    places = np.arange(len(rows)) - likes.indptr[rows]
    kept = places < CHOICES
    choices = np.full((len(wanted), CHOICES), -1, np.int32)
    choices[rows[kept], places[kept]] = items[ranks[kept]]
    return choices
