"""The blend's candidates and their features, for a few users at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr, from_half
from hashrec_spark.core.history import History
from hashrec_spark.core.item_tables import NEW, POPULARITY, TREND, ItemTables
from hashrec_spark.core.reading import Reading
from hashrec_spark.kernels import features, signals, timeline, topk
from hashrec_spark.kernels.bits import pack
from hashrec_spark.kernels.embedding import Embedding
from hashrec_spark.kernels.lanes import width
from hashrec_spark.kernels.signals import GROUP, SUMS, Lookup

_EVENTS = 1500  # of a user's latest
_NEAR, _FROM_TABLES, _TRENDING = 0.25, 0.45, 0.05  # shares of the depth
_RECENTLY, _TRUSTED = 0.4, 400  # the last items' weight in the scan; choices read for a user
_USERS_AT_ONCE = 48
_SLOTS = 2**15
_DIRECTIONS = np.array([timeline.FAST, timeline.SLOW, timeline.DISLIKED])
_ALL_LANES, _FOUR_LANES = ((np.arange(GROUP) < count).astype("f4") for count in (GROUP, 4))
_SAY = np.zeros(SUMS, np.float32)
_SAY[:8] = 1, 0.7, 0.5, 0, 0.1, 0.3, 0.3, 0.3
_SAY[8:12] = 0.2, 1, 1, 0.5
_SAY[[signals.TRUST, signals.SEGMENT, signals.ATTRIBUTE]] = 0.3, 0.5, 0.5


@dataclass(frozen=True)
class Users:
    """What the blend knows of some users."""

    history: History
    factors: Array
    """bfloat16."""
    traits: Csr
    """The tokens of their profiles."""
    trustees: Csr
    """Whom they trust, as rows of ``choices``."""
    choices: Csr

    def __len__(self) -> int:
        return len(self.factors)

    def take(self, rows: Array) -> Users:
        parts = self.history.take(rows), self.factors[rows], self.traits.take(rows)
        return Users(*parts, self.trustees.take(rows), self.choices)


class Catalogue(NamedTuple):
    codes: topk.Catalogue
    eligible: Array
    common: Array
    """The eligible items that are trending most."""


class Timelines(NamedTuple):
    """``kernels.timeline.summarise`` of some users."""

    own: Csr
    weights: Array
    figures: Array
    context: Array


class Pooled(NamedTuple):
    rows: slice
    items: Array
    """int32 (n, c), ending in -1."""
    features: Array
    """float32 (n, c, FEATURES), unset where there is no item."""
    bests: Array
    """(n, SUMS): what each user's sums were divided by."""


@dataclass(frozen=True)
class Signals:
    tables: ItemTables
    hashes: Array
    codes: Array
    factors: Array
    """bfloat16."""
    embedding: Embedding
    reading: Reading
    now: int
    """The time of the latest event."""
    span: float
    """How long the data lasts; 0 without dates."""
    reads: int
    """About how many entries of a table are read for one user."""

    @cached_property
    def new(self) -> Array:
        return np.asarray(self.tables.features[:, NEW] > 0)

    @cached_property
    def listed(self) -> Array:
        """Whether an item is known at all, by its users or by its attributes."""
        return np.asarray(self.tables.features[:, [POPULARITY, NEW]].any(axis=1))

    @cached_property
    def by_popularity(self) -> Array:
        return np.argsort(-self.tables.features[:, POPULARITY], kind="stable").astype(np.int32)

    @cached_property
    def shares(self) -> Array:
        """Each item's users, over the most popular item's."""
        users = np.exp2(self.tables.features[:, POPULARITY]) - 1
        return np.asarray(users / max(users.max(initial=0), 1))

    @cached_property
    def item_features(self) -> Array:
        """With the logarithm of the factors' length, and one over that length."""
        found, lengths = (
            self.tables.features.copy(),
            np.linalg.norm(from_half(self.factors), axis=1),
        )
        found[:, 13] = np.log2(lengths + 1e-3)
        np.divide(1, lengths, out=found[:, 15], where=lengths > 1e-6)
        return found

    @cached_property
    def gram(self) -> Array:
        liked = from_half(self.factors[self.shares > 0])
        return np.asarray(liked.T @ liked)

    def catalogue(self, order: Array) -> Catalogue:
        order = order[self.listed[order]]
        eligible = np.zeros(len(self.codes), np.bool_)
        eligible[order] = True
        trending = self.tables.features[order, POPULARITY] + self.tables.features[order, TREND]
        common = order[np.argsort(-trending, kind="stable")].astype(np.int32)
        return Catalogue(topk.catalogue(self.codes, self.embedding.bits, order), eligible, common)

    def timelines(self, history: History) -> Timelines:
        size = len(self.codes)
        kept = timeline.latest(history.indptr, history.items, history.times, self.hashes, _EVENTS)
        history = history.where(kept)
        kinds = self.reading.kinds_of(history)
        events = history.entries._replace(values=self.reading.relative(history, kinds))
        return Timelines(
            *timeline.summarise(events, history.times, kinds, self.now, self.span, size)
        )

    def pooled(
        self,
        catalogue: Catalogue,
        users: Users,
        excluded: Csr,
        depth: int,
        also: Array | None = None,
    ) -> Iterator[Pooled]:
        lines, size = self.timelines(users.history), width(self.factors.shape[1])
        # A user's own items are candidates by their recent repeats, and by evidence of interest.
        wanting = (
            2 * lines.figures[:, 1]
            + 4 * lines.figures[:, 4:9:2].max(axis=1)
            + (lines.figures[:, 3] > 0)
        )
        own, floats = lines.own._replace(values=wanting), from_half(users.factors)
        directions = features.directions(own, lines.weights, _DIRECTIONS, self.factors, size)
        vectors = np.concatenate((floats[:, None], directions), axis=1)
        spread = np.einsum("nf,nf->n", np.einsum("nf,fg->ng", floats, self.gram), floats)
        lines.context[:, 4] = np.log2(spread + 1e-4)
        lines.context[:, 6] = 1 / np.maximum(np.linalg.norm(floats, axis=1), 1e-6)
        lines.context[:, 7] = 5 / np.sqrt(spread + 1e-12)
        # One scan asks for the user's taste and, where there are times, for their last items too.
        recently = _RECENTLY * bool(len(self.tables.following.columns))
        query = floats * lines.context[:, 6:7] + np.float32(recently) * directions[:, 0]
        given = self._given(catalogue, query, excluded, depth)
        given = given if also is None else np.hstack((given, also), dtype=np.int32)
        lookups, wanted = self.lookups(users, lines), round(depth * _FROM_TABLES)
        slots, sums = self.scratch(given.shape[1])
        attributes = self.tables.attributes
        tokens = np.zeros((len(self.tables.by_attribute.lengths), GROUP), np.float32)
        for start in range(0, len(users), _USERS_AT_ONCE):
            rows = slice(start, start + _USERS_AT_ONCE)
            ends = slice(start, start + _USERS_AT_ONCE + 1)
            mine, barred = (Csr(c.indptr[ends], c.columns, c.values) for c in (own, excluded))
            asked = tuple(
                Lookup(Csr(a.indptr[ends], a.columns, a.values), w, t, g, n)
                for a, w, t, g, n in lookups
            )
            found = signals.pool(
                asked, mine, given[rows], barred, catalogue.eligible, _SAY, wanted, slots, sums
            )
            alike = np.empty((0, 0, GROUP), np.float32)
            if len(tokens):
                alike = features.likeness(mine, lines.weights, attributes, found[0], tokens)
            arrays = self.factors, self.item_features, lines.figures, lines.context[rows]
            values = features.assemble(found, alike, vectors[rows], *arrays, size)
            yield Pooled(rows, found[0], values, found[3])

    def scratch(self, given: int) -> tuple[Array, Array]:
        """The ``slots`` and ``sums`` of ``kernels.signals.pool``."""
        room = min(_SLOTS, 2 * len(self.codes)) + 2 * _EVENTS + given
        return np.zeros(len(self.codes), np.int32), np.zeros((room, SUMS), np.float32)

    def _given(self, catalogue: Catalogue, query: Array, excluded: Csr, depth: int) -> Array:
        """The nearest codes, and what trends."""
        codes = pack(self.embedding(query, is_query=True))
        parts = [topk.nearest(catalogue.codes, codes, round(depth * _NEAR) + 1, excluded)[0]]
        common = catalogue.common[: round(depth * _TRENDING) + 1]
        parts.append(np.broadcast_to(common, (len(query), len(common))))
        return np.hstack(parts, dtype=np.int32)

    def lookups(self, users: Users, lines: Timelines) -> tuple[Lookup, ...]:
        tables, own, rows = self.tables, lines.own, lines.own.rows
        slow = 1 / (1 + own.values / 2)
        share = 1 / own.lengths[rows] + slow / np.bincount(rows, slow, len(users))[rows]
        asked = own._replace(values=(share * (self.reads / 2) + 1).astype(np.float32))
        recent = np.minimum(
            asked.values, 8 * self.reads * slow**2 / np.bincount(rows, slow, len(users))[rows] + 5
        )
        followed = own._replace(values=recent.astype(np.float32))
        latest = own.where(np.arange(len(rows)) - own.indptr[rows] < 5)
        ends, places = tables.attributes.places_of(latest.columns)
        tokens = Csr(
            ends[latest.indptr], tables.attributes.columns[places], tables.attributes.values[places]
        )
        tokens.values[:] *= np.repeat(1 / (1 + latest.values / 2), np.diff(ends))
        numbers = np.searchsorted(tables.traits, users.traits.columns).astype(np.int32)
        traits = users.traits._replace(columns=numbers, values=np.ones(len(numbers), np.float32))
        traits = traits.where(np.append(tables.traits, -1)[numbers] == users.traits.columns)
        trusted = whole_rows(users.trustees, users.choices, signals.TRUST)
        trusted.asked.values[:] = (_TRUSTED / np.maximum(users.trustees.lengths, 1) + 4)[
            users.trustees.rows
        ]
        return (
            Lookup(asked, lines.weights, tables.neighbours, signals.NEIGHBOURS, _ALL_LANES),
            Lookup(followed, lines.weights, tables.following, signals.NEXT, _FOUR_LANES),
            whole_rows(tokens, tables.by_attribute, signals.ATTRIBUTE),
            whole_rows(traits, tables.by_trait, signals.SEGMENT),
            trusted,
        )


def whole_rows(asked: Csr, table: Csr, lane: int) -> Lookup:
    weights = np.zeros((len(asked.values), GROUP), np.float32)
    weights[:, lane % GROUP] = asked.values
    everything = np.full(len(asked.values), 2**20, np.float32)
    return Lookup(
        asked._replace(values=everything), weights, table, lane - lane % GROUP, _ALL_LANES
    )
