"""Similar items, by what users do with them and by their attributes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core.candidates import Candidates, Origin, Reasons
from hashrec_spark.core.nearest import Nearest
from hashrec_spark.core.signals import Catalogue, Signals, whole_rows
from hashrec_spark.kernels import features, signals, topk
from hashrec_spark.kernels.columns import NEW
from hashrec_spark.kernels.ranking import products
from hashrec_spark.kernels.signals import GROUP, SUMS

_HALF_KNOWN = 5  # users of an item at which its behaviour has half of its full say
_ATTRIBUTES, _TOGETHER = 0.25, 0.3  # their shares, where behaviour has its full say


@dataclass(frozen=True)
class Items:
    indexes: Array

    def __len__(self) -> int:
        return len(self.indexes)

    def take(self, rows: Array) -> Items:
        return Items(self.indexes[rows])


@dataclass(frozen=True)
class Alike:
    """A score mixes the cosines of the factors and of the attributes with how often the two items
    occur together. The fewer users either has, the more the attributes decide."""

    signals: Signals
    nearest: Nearest
    log_odds: float = 0

    def catalogue(self, order: Array, build: topk.Builder = topk.catalogue) -> Catalogue:
        angles = self.nearest.codes, self.nearest.bits
        return self.signals.catalogue(order, lambda _codes, _bits, listed: build(*angles, listed))

    def candidates(
        self,
        catalogue: Catalogue,
        queries: Items,
        excluded: Csr,
        depth: int,
        also: Array | None = None,
    ) -> Candidates:
        items, parts = self._parts(catalogue, queries.indexes, excluded, depth, also)
        new = self.signals.tables.features[items, NEW] > 0
        origins = np.where(new, Origin.new, Origin.model).astype(np.uint8)
        return Candidates(items, parts.sum(axis=0), origins)

    def explain(
        self, catalogue: Catalogue, queries: Items, excluded: Csr, depth: int, lists: Array
    ) -> Reasons:
        items, parts = self._parts(catalogue, queries.indexes, excluded, depth, lists)
        places = (items[:, None] == lists[:, :, None]).argmax(axis=2)
        chosen = np.take_along_axis(parts.argmax(axis=0), places, 1).astype(np.uint8)
        return Reasons(
            ("factors", "neighbours", "attributes"), chosen, np.full(lists.shape, -1, "i4")
        )

    def _parts(
        self, catalogue: Catalogue, asked: Array, excluded: Csr, depth: int, also: Array | None
    ) -> tuple[Array, Array]:
        known, tables, count = self.signals, self.signals.tables, len(asked)
        own = Csr(np.arange(count + 1), asked.astype(np.int32), np.ones(count, np.float32))
        given = topk.nearest(catalogue.codes, self.nearest.codes[asked], depth // 2 + 1, excluded)[
            0
        ]
        given = given if also is None else np.concatenate((given, also), 1, dtype=np.int32)
        attributes = tables.attributes.take(asked)
        lookups = (
            whole_rows(own, tables.neighbours, signals.NEIGHBOURS),
            whole_rows(attributes, tables.by_attribute, signals.ATTRIBUTE),
        )
        *scratch, tokens = known.scratch(given.shape[1])
        items, shares, _, _ = signals.pool(
            signals.padded(lookups),
            own,
            given,
            excluded,
            catalogue.eligible,
            np.ones(SUMS, np.float32),
            depth // 2,
            *scratch,
        )
        listed = np.maximum(items, 0)
        alike = features.likeness(
            own, np.ones((count, GROUP), "f4"), tables.attributes, items, tokens
        )
        fewest = np.minimum(known.users[listed], known.users[asked, None])
        behaviour = (1 - _ATTRIBUTES) * (fewest + 0.5) / (fewest + _HALF_KNOWN)
        behaviour[attributes.lengths == 0] = 1
        cosines = products(known.factors[asked], known.factors, listed, unit=True)
        together = np.where(items < 0, 0, shares[:, :, signals.NEIGHBOURS])
        parts = (1 - _TOGETHER) * behaviour * cosines, _TOGETHER * behaviour * together
        items[~known.listed[asked]] = -1
        return items, np.array((*parts, (1 - behaviour) * alike[:, :, 0]), np.float32)
