"""What trustees like: a signal of the blend and, without it, the lists of users who only trust."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core.candidates import Candidates, Origin, Reasons
from hashrec_spark.core.nearest import Nearest, Vectors, scattered
from hashrec_spark.engine.base import Shared
from hashrec_spark.engine.packing import Block, Span
from hashrec_spark.engine.routes import Made
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.engine.spaces import Space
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
    items: Sharded
    """For each user, an Arrow list: their most popular likes, if anyone trusts them."""

    @classmethod
    def of(cls, data: Data, visible: Visible, popularity: Sharded) -> Choices:
        """For functions of ``data.blocks``."""
        by_rank = np.argsort(-popularity.whole(), kind="stable").astype(np.int32)
        order = data.engine.share((by_rank, np.argsort(by_rank)))
        own = partial(_choices_of, data.spaces[USER], order, visible)
        (items,) = data.arrays(data.blocks, own, 2 * CHOICES)[1].values()
        order.release()
        return cls(data.trustees.bring(items))

    def votes(self, links: Csr) -> tuple[Csr, Csr]:
        """Each truster's weights for the rows of a table of choices, and that table."""
        needed, places = np.unique(links.columns, return_inverse=True)
        lists, rows = self.items.gather(needed)
        items = np.asarray(lists.values)
        indptr, chosen = Csr(np.asarray(lists.offsets), items, items).places_of(rows)
        table = Csr(indptr, items.take(chosen), np.ones(len(chosen), np.float32))
        links = links._replace(columns=places.astype(np.int32)).where(table.lengths[places] > 0)
        # Many trustees say more than few, but not in proportion.
        totals = np.bincount(links.rows, links.values, len(links.lengths))[links.rows]
        weights = links.values / (totals / np.sqrt(links.lengths[links.rows]))
        return links._replace(values=weights.astype(np.float32)), table

    def voters(self, block: Block, rows: Array) -> tuple[Csr, Csr]:
        """The same for some users of a block."""
        return self.votes(liked(block.part(TRUST).take(rows)))

    def vote(self, popularity: Array) -> float:
        return max(_VOTE_IN_USERS * len(self.items) / float(popularity.max() + 1), _LEAST_VOTE)


def some_only_trust(data: Data, likes: Sharded) -> bool:
    users = data.spaces[USER]

    def some(span: Span) -> bool:
        trusting = users.occurs_in(TRUST, start=span.start, stop=span.stop, column=0)
        return bool((trusting & (likes.slice(span.start, span.stop) == 0)).any())

    return users.has(TRUST) and any(data.over(USER, some))


def beside(nearest: NearestPlug, data: Data, visible: Visible, k: int) -> Plug:
    """``nearest`` and, only if someone needs them, the trustees' choices."""
    likes, popularity = (nearest.model.entities[space, LIKES] for space in (USER, ITEM))
    if not some_only_trust(data, likes):
        return nearest
    return _Plug(nearest, Choices.of(data, visible, popularity), k)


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
        voters, table = self.choices.votes(links.where(~vectors.known[links.rows]))
        padded = np.full((len(table.lengths), CHOICES), -1, np.int32)
        padded[np.arange(CHOICES) < table.lengths[:, None]] = table.columns
        return _Users(vectors, voters, padded)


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


def _choices_of(
    users: Space, order: Shared[tuple[Array, Array]], visible: Visible, block: Block
) -> Made:
    (by_rank, ranks), history = order.load(), visible(block)
    trusted = users.occurs_in(TRUST, start=block.span.start, stop=block.span.stop, column=1)
    history = history.where(np.repeat(trusted, history.entries.lengths))
    history = visible.latest(history, 2 * CHOICES)
    history = history.where(visible.reading.kinds_of(history) == LIKE)
    likes = history.entries.where(last_of_each(history.entries))
    rows = likes.rows.astype(np.int64)
    ranked = np.sort(rows << 32 | ranks.take(likes.columns)) & 0xFFFFFFFF
    indptr, places = likes.places_where(np.arange(len(rows)) - likes.indptr[rows] < CHOICES)
    choices = pa.LargeListArray.from_arrays(indptr, by_rank.take(ranked.take(places)))
    return block.span, None, {(USER, "choices"): choices}
