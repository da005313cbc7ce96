"""All of a model of users and items that ranking needs, but for the users. It fits one process."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hashrec_spark.arrays import Array, Csr, realigned
from hashrec_spark.core.alike import Alike, Items
from hashrec_spark.core.blend import Blend
from hashrec_spark.core.candidates import Queries, Scorer
from hashrec_spark.core.fold_in import Solver, user_codes
from hashrec_spark.core.history import History
from hashrec_spark.core.item_tables import ItemTables
from hashrec_spark.core.nearest import Nearest, Vectors, first_bits
from hashrec_spark.core.reading import Reading
from hashrec_spark.core.signals import Signals, Users
from hashrec_spark.kernels.columns import NEW
from hashrec_spark.kernels.embedding import Embedding
from hashrec_spark.kernels.features import ITEM, Network
from hashrec_spark.kernels.topk import Catalogue, Index

TABLES, NETWORKS, SOLVER = "tables.", "networks.", "solver."
"""How the names of each part's arrays start."""
LIFT = "lift_of_new"
_SLACK = 4  # of the search for the items that sharpen a user's code, in a large catalogue


@dataclass(frozen=True)
class ItemSide:
    """``arrays`` have the items' ``hashes``, ``codes``, ``factors`` and ``likes``, the embedding,
    the solver and, with a blend, its tables and networks. ``details`` is plain JSON."""

    arrays: Mapping[str, Array]
    details: Mapping[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.arrays, self.details)

    @cached_property
    def reading(self) -> Reading:
        return Reading(**self.details["reading"])

    @cached_property
    def embedding(self) -> Embedding:
        return Embedding(self.arrays["rotation"], self.arrays["levels"])

    @cached_property
    def solver(self) -> Solver:
        return Solver(**within(self.arrays, SOLVER))

    @cached_property
    def signals(self) -> Signals:
        items = self.arrays["hashes"], self.arrays["codes"], self.arrays["factors"]
        tables = ItemTables.of(within(self.arrays, TABLES))
        now, span = self.details["clock"]
        return Signals(
            tables,
            *items,
            self.embedding,
            self.reading,
            now,
            span,
            self.details["reads"],
        )

    def scorer(
        self, rerank: bool = True, exclude_seen: bool = True, vote: float = 0
    ) -> Scorer[Any]:
        """Of items for users."""
        if not (rerank and blends(self.arrays)):
            return self._nearest(self.embedding.bits, rerank, cosine=False)
        return Blend(self.signals, self.network(exclude_seen), vote)

    def network(self, exclude_seen: bool) -> Network:
        networks = within(self.arrays, NETWORKS)
        own = (not exclude_seen and within(networks, "repeats.")) or within(networks, "unseen.")
        linear = np.array(own["linear"])
        linear[ITEM + NEW] += self.details.get(LIFT, 0)
        return Network(**own | {"linear": linear})

    def queries(self, history: History, traits: Csr, rerank: bool = True) -> tuple[Queries, Csr]:
        """Fold in users whom the model need never have met. Also return what they have seen."""
        factors, seen = self.factors(history)
        if rerank and blends(self.arrays):
            return Users(history, factors, traits, Csr.empty(len(factors)), Csr.empty(0)), seen
        known = np.asarray(factors.any(axis=1))
        return Vectors(self.codes(factors, seen), factors if rerank else None, known), seen

    def factors(self, history: History) -> tuple[Array, Csr]:
        """Of users, with what they have seen."""
        seen = self.reading.merged(history)
        likes = self.reading.preferences(seen, history)
        return self.solver.factors(likes, self.arrays["factors"]), seen

    def codes(self, factors: Array, seen: Csr) -> Array:
        """Of users."""
        items = self.arrays["codes"], self.arrays["factors"]
        return user_codes(self.embedding, factors, seen, items, self._liked)

    def similar(self, rerank: bool = True) -> Scorer[Any]:
        """Of items for items."""
        # Alike means at a small angle, so the last bits, which tell of length, are left out.
        nearest = self._nearest(self.embedding.rotation.shape[1], rerank, cosine=True)
        return Alike(self.signals, nearest) if rerank and blends(self.arrays) else nearest

    def item_queries(self, items: Array, rerank: bool = True) -> Queries:
        """For ``similar``, from int32 indexes."""
        if rerank and blends(self.arrays):
            return Items(items)
        codes, factors, likes = (self.arrays[n][items] for n in ("codes", "factors", "likes"))
        codes = first_bits(codes, self.embedding.rotation.shape[1])
        return Vectors(codes, factors if rerank else None, likes > 0)

    def _nearest(self, bits: int, rerank: bool, cosine: bool) -> Nearest:
        codes, factors = first_bits(self.arrays["codes"], bits), self.arrays["factors"]
        return Nearest(codes, bits, self.arrays["likes"], factors if rerank else None, cosine)

    @cached_property
    def _liked(self) -> Catalogue:
        likes = self.arrays["likes"]
        order = np.argsort(-likes, kind="stable")[: np.count_nonzero(likes)]
        return Index(order, _SLACK).catalogue(self.arrays["codes"], self.embedding.bits, order)


def _unpickled(arrays: Mapping[str, Array], details: Mapping[str, Any]) -> ItemSide:
    return ItemSide({name: realigned(own) for name, own in arrays.items()}, details)


def blends(arrays: Mapping[str, Array]) -> bool:
    return f"{TABLES}features" in arrays


def within(arrays: Mapping[str, Array], prefix: str) -> dict[str, Array]:
    return {
        name.removeprefix(prefix): own for name, own in arrays.items() if name.startswith(prefix)
    }


def prefixed(arrays: Mapping[str, Array], prefix: str) -> dict[str, Array]:
    return {prefix + name: own for name, own in arrays.items()}
