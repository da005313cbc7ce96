"""The scorer that gives everyone the same order. It fills short lists, and is a baseline."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core.candidates import Candidates, Origin, Queries, Reasons
from hashrec_spark.kernels.ranking import first_allowed


@dataclass(frozen=True)
class Popular:
    merit: Array
    """float32, for each item: its score."""
    log_odds: float = 0

    def catalogue(self, order: Array, build: object = None) -> Array:
        return order[np.argsort(-self.merit[order], kind="stable")]

    def candidates(
        self,
        catalogue: Array,
        queries: Queries,
        excluded: Csr,
        depth: int,
        also: Array | None = None,
    ) -> Candidates:
        items = first_allowed(catalogue, excluded, depth)
        if also is not None:
            items = np.hstack((items, also))
        return Candidates(items, self.merit[items], np.full(items.shape, Origin.popular, np.uint8))

    def explain(
        self, catalogue: Array, queries: Queries, excluded: Csr, depth: int, lists: Array
    ) -> Reasons:
        return Reasons.only("popular", lists)
