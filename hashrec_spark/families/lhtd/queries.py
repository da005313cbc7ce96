"""Turn a query's source entities into what the scan and the re-rank ask with."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.families.base import CODES, LIKES, Parameters
from hashrec_spark.families.lhtd.objectives import eased
from hashrec_spark.families.lhtd.rounds import widened
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.families.lhtd.trainer import DICTIONARY, RELAXED
from hashrec_spark.kernels.adagrad import SUMS
from hashrec_spark.kernels.bits import distances, pack, unpack


def operated(codes: Array, operators: Array, dictionary: Array | None) -> Array:
    """Equation 2 before its sign: each source's code under the other sources' operators.

    ``codes`` and the result are (sources, q, bits). ``operators`` is (sources, q, atoms) with a
    dictionary, and otherwise (sources, q, bits * bits).
    """
    sources, queries, bits = codes.shape
    results = np.empty_like(codes)
    for k in range(sources):
        others = np.delete(operators, k, axis=0).sum(axis=0)
        if dictionary is None:
            results[k] = np.einsum("qab,qb->qa", others.reshape(queries, bits, bits), codes[k])
        else:
            v, u = dictionary[:, :bits].reshape(sources, 2, -1, bits)[k] / np.float32(bits**0.5)
            # Unlike BLAS, einsum rounds a row the same way whatever rows stand beside it.
            results[k] = np.einsum("qa,ab->qb", np.einsum("qb,ab->qa", codes[k], v) * others, u)
    return results


@dataclass(frozen=True)
class Combinations:
    """Queries of several sources. A source that the model has not learned plays no part."""

    model: Parameters
    settings: LHTDSettings
    sources: tuple[str, ...]
    keys: Array
    """int32 (sources, q)."""

    def __len__(self) -> int:
        return int(self.keys.shape[1])

    def take(self, rows: Array) -> Combinations:
        return Combinations(self.model, self.settings, self.sources, self.keys[:, rows])

    def stored(self, name: str) -> list[Array]:
        """For each source, its entities' rows of one of the model's arrays."""
        pairs = zip(self.sources, self.keys, strict=True)
        return [self.model.entities[space, name].take(own) for space, own in pairs]

    @cached_property
    def known(self) -> Array:
        return np.stack(self.stored(LIKES)) > 0

    @cached_property
    def codes(self) -> tuple[Array, Array]:
        """Each query's codes, then its auxiliary codes, (q, codes, words); and their weights."""
        known, bits = self.known, self.settings.bits
        own, auxiliary = self.settings.scan_weights
        codes, weights = self.stored(CODES), list(own * known)
        if auxiliary:
            signs = np.stack([unpack(code, bits) for code in codes])
            codes += map(pack, self._operated(signs))
            weights += list(auxiliary * (known & (known.sum(axis=0) > 1)))
        return np.stack(codes, axis=1), np.stack(weights, axis=1)

    @cached_property
    def vectors(self) -> Array:
        """(q, bits): the sum of each query's relaxed codes, scaled so that full agreement is 1."""
        s = self.settings
        codes = eased(s, self._relaxed[:, :, : s.bits])
        total = codes.sum(axis=0)
        if s.mu:
            total += np.float32(s.mu) * eased(s, self._operated(codes)).sum(axis=0)
        return np.asarray(total / np.float32(s.bits * len(self.sources) * (1 + s.mu)))

    def agreement(self, targets: Array) -> Array:
        """Sigma times equation 3, for the (q, c, words) codes of some targets."""
        codes, weights = self.codes
        apart = distances(codes[:, None], targets[:, :, None])
        total = np.maximum(weights.sum(axis=1, keepdims=True), 1) * self.settings.bits
        return np.asarray(1 - np.einsum("qcs,qs->qc", apart, weights) / total)

    @cached_property
    def _relaxed(self) -> Array:
        rows = widened(np.stack(self.stored(RELAXED)))
        rows[~self.known] = 0
        return rows

    def _operated(self, codes: Array) -> Array:
        operators = self._relaxed[:, :, self.settings.bits : -SUMS]
        return operated(codes, operators, self.model.shared.get(DICTIONARY))
