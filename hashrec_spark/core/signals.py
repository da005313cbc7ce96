"""The blend's candidates and their features, for a few users at a time."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr, aligned, from_half, realigned
from hashrec_spark.core.history import History
from hashrec_spark.core.item_tables import ItemTables
from hashrec_spark.core.reading import Reading
from hashrec_spark.kernels import asking, features, signals, timeline, topk
from hashrec_spark.kernels.bits import pack
from hashrec_spark.kernels.columns import INVERSE_LENGTH, LOG_LENGTH, NEW, POPULARITY, TREND
from hashrec_spark.kernels.embedding import Embedding
from hashrec_spark.kernels.lanes import width
from hashrec_spark.kernels.signals import GROUP, NEIGHBOURS, NEXT, SUMS, Lookup

_EVENTS = 1500  # of a user's latest
_NEAR, _FROM_TABLES, _TRENDING = 0.25, 0.45, 0.05  # shares of the depth
_RECENTLY, _TRUSTED = 0.4, 400  # the last items' weight in the scan; choices read for a user
_USERS_AT_ONCE = 48
_kept = threading.local()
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
        return np.asarray(self.users / max(self.users.max(initial=0), 1))

    @cached_property
    def users(self) -> Array:
        return self.tables.users

    @cached_property
    def item_features(self) -> Array:
        """With the logarithm of the factors' length, and one over that length."""
        found, lengths = (
            self.tables.features.copy(),
            np.linalg.norm(from_half(self.factors), axis=1),
        )
        found[:, LOG_LENGTH] = np.log2(lengths + 1e-3)
        np.divide(1, lengths, out=found[:, INVERSE_LENGTH], where=lengths > 1e-6)
        return realigned(found)

    @cached_property
    def gram(self) -> Array:
        liked = from_half(self.factors[self.shares > 0])
        return np.asarray(liked.T @ liked)

    def catalogue(self, order: Array, build: topk.Builder = topk.catalogue) -> Catalogue:
        order = order[self.listed[order]]
        eligible = np.zeros(len(self.codes), np.bool_)
        eligible[order] = True
        trending = self.tables.features[order, POPULARITY] + self.tables.features[order, TREND]
        common = order[np.argsort(-trending, kind="stable")].astype(np.int32)
        return Catalogue(build(self.codes, self.embedding.bits, order), eligible, common)

    def timelines(self, history: History) -> Timelines:
        size = len(self.codes)
        if len(history.items) > _EVENTS:
            arrays = history.indptr, history.items, history.times, self.hashes
            history = history.where(timeline.latest(*arrays, _EVENTS))
        kinds = self.reading.kinds_of(history)
        events = Csr(history.indptr, history.items, self.reading.relative(history, kinds))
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
        depth = round(depth * min(2, max(1, self.reads / 5000)))  # small data can afford more
        *reads, claims = asking.budgets(lines.own, lines.figures, self.reads)
        own = Csr(lines.own.indptr, lines.own.columns, claims)
        directions = features.directions(own, lines.weights, _DIRECTIONS, self.factors, size)
        # One scan asks for the user's taste and, where there are times, for their last items too.
        recently = _RECENTLY * bool(len(self.tables.following.columns))
        factors = np.ascontiguousarray(users.factors)
        vectors, query = asking.tastes(
            factors, directions, self.gram, recently, lines.context, size
        )
        given = self._given(catalogue, query, excluded, depth, also)
        lookups, wanted = self._lookups(users, lines, *reads), round(depth * _FROM_TABLES)
        slots, sums, tokens = self.scratch(given.shape[1])
        attributes = self.tables.attributes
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

    def scratch(self, given: int) -> tuple[Array, Array, Array]:
        """The ``slots`` and ``sums`` of ``pool``, and the ``sums`` of ``likeness``.

        The kernels leave them zero, so each thread keeps its own from call to call.
        """
        room = min(_SLOTS, 2 * len(self.codes)) + 2 * _EVENTS + given
        sizes = len(self.codes), len(self.tables.by_attribute.indptr) - 1
        if getattr(_kept, "sizes", None) != sizes or len(_kept.sums) < room:
            _kept.sizes, _kept.slots = sizes, np.zeros(sizes[0], np.int32)
            _kept.sums = aligned((room, SUMS), np.float32)
            _kept.tokens = aligned((sizes[1], GROUP), np.float32)
        return _kept.slots, _kept.sums[:room], _kept.tokens

    def _given(
        self, catalogue: Catalogue, query: Array, excluded: Csr, depth: int, also: Array | None
    ) -> Array:
        """The nearest codes, what trends, and ``also``."""
        codes = pack(self.embedding.turned(query))
        near = topk.nearest(catalogue.codes, codes, round(depth * _NEAR) + 1, excluded)[0]
        common = catalogue.common[None, : round(depth * _TRENDING) + 1].repeat(len(query), 0)
        parts = (near, common) if also is None else (near, common, also)
        return np.concatenate(parts, 1, dtype=np.int32)

    def _lookups(
        self, users: Users, lines: Timelines, near: Array, following: Array
    ) -> tuple[Lookup, ...]:
        tables, (ends, items, _), weights = self.tables, lines.own, lines.weights
        found = [
            Lookup(Csr(ends, items, near), weights, tables.neighbours, NEIGHBOURS, _ALL_LANES),
            Lookup(Csr(ends, items, following), weights, tables.following, NEXT, _FOUR_LANES),
        ]
        if len(tables.attributes.columns):
            tokens = asking.latest_tokens(lines.own, tables.attributes)
            found.append(whole_rows(tokens, tables.by_attribute, signals.ATTRIBUTE))
        if len(users.traits.columns) and len(tables.traits):
            numbers = np.searchsorted(tables.traits, users.traits.columns).astype(np.int32)
            traits = Csr(users.traits.indptr, numbers, np.ones(len(numbers), np.float32))
            traits = traits.where(tables.traits.take(numbers, mode="clip") == users.traits.columns)
            found.append(whole_rows(traits, tables.by_trait, signals.SEGMENT))
        if len(users.trustees.columns):
            found.append(whole_rows(users.trustees, users.choices, signals.TRUST))
            each = _TRUSTED / np.maximum(users.trustees.lengths, 1) + 4
            found[-1].asked.values[:] = each[users.trustees.rows]
        return signals.padded(tuple(found))


def whole_rows(asked: Csr, table: Csr, lane: int) -> Lookup:
    weights = np.zeros((len(asked.values), GROUP), np.float32)
    weights[:, lane % GROUP] = asked.values
    everything = Csr(asked.indptr, asked.columns, np.full(len(weights), 2**20, np.float32))
    return Lookup(everything, weights, table, lane - lane % GROUP, _ALL_LANES)
