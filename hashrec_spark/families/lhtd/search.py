"""Answer queries with a fitted model: a scan by equation 3, then the re-rank."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr, from_half, to_half
from hashrec_spark.families.base import CODES, LIKES, Parameters
from hashrec_spark.families.dtmf.sides import FACTORS
from hashrec_spark.families.lhtd.counts import CHOICES, PLACE, VOTES
from hashrec_spark.families.lhtd.objectives import eased, logit_scale
from hashrec_spark.families.lhtd.rounds import widened
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.families.lhtd.trainer import DICTIONARY, RELAXED
from hashrec_spark.kernels.adagrad import SUMS
from hashrec_spark.kernels.bits import pack, unpack
from hashrec_spark.kernels.ranking import best, products
from hashrec_spark.kernels.tensor_rerank import pool
from hashrec_spark.kernels.topk import Catalogue, catalogue, nearest

_HALF_TRUSTED = 25  # likes a target, on average, at which codes and popularity have equal say


class Targets(NamedTuple):
    catalogue: Catalogue
    eligible: Array
    by_place: Array
    """The index of the target that ``CHOICES`` calls by each number, or -1."""
    trust: float
    """From 0 to 1: the weight of the codes in the re-rank. Popularity has the rest."""
    prior: Array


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
class Search:
    """Queries are int32 (sources, q). A source that the model has not learned plays no part."""

    model: Parameters
    settings: LHTDSettings
    names: tuple[str, ...]

    @property
    def sources(self) -> tuple[str, ...]:
        return self.names[:-1]

    @property
    def numbers_a_query(self) -> int:
        arrays = (rows for (space, _), rows in self.model.entities.items() if space in self.sources)
        return sum(int(np.prod(rows.blank.shape[1:])) for rows in arrays)

    def popularity(self) -> Array:
        return np.asarray(self.model.entities[self.names[-1], LIKES].whole())

    def targets(self, order: Array) -> Targets:
        """``order`` lists those that may be given, as ties are to be broken."""
        likes = self.popularity()
        learned, order = np.flatnonzero(likes), order[likes[order] > 0]
        codes, places = (self.model.entities[self.names[-1], n].whole() for n in (CODES, PLACE))
        by_place = np.full(places.max() + 1, -1, np.int32)
        by_place[places[learned]] = learned
        eligible = np.zeros(len(likes), np.bool_)
        eligible[order] = True
        trust = float(1 / (1 + _HALF_TRUSTED / likes[learned].mean()))
        prior = ((1 - trust) / 2 * np.log1p(likes)).astype(np.float32)
        return Targets(
            catalogue(codes, self.settings.bits, order), eligible, by_place, trust, prior
        )

    def known(self, queries: Array) -> Array:
        return np.stack(self._take(LIKES, queries)) > 0

    def codes(self, queries: Array) -> tuple[Array, Array]:
        """Each query's codes, then its auxiliary codes, (q, codes, words); and their weights."""
        known, bits = self.known(queries), self.settings.bits
        own, auxiliary = self.settings.scan_weights
        codes, weights = self._take(CODES, queries), list(own * known)
        if auxiliary:
            signs = np.stack([unpack(code, bits) for code in codes])
            codes += map(pack, self._operated(signs, self._relaxed(queries)))
            weights += list(auxiliary * (known & (known.sum(axis=0) > 1)))
        return np.stack(codes, axis=1), np.stack(weights, axis=1)

    def nearest(
        self, targets: Targets, queries: Array, excluded: Csr, n: int
    ) -> tuple[Array, Array]:
        """The ``n`` best by Hamming distance. A score is sigma times equation 3."""
        codes, weights = self.codes(queries)
        found, distances = nearest(targets.catalogue, codes, n, excluded, weights)
        return found, 1 - distances / (self.settings.bits * weights.sum(axis=1, keepdims=True))

    def rerank(
        self, targets: Targets, queries: Array, excluded: Csr, found: Array, k: int
    ) -> tuple[Array, Array]:
        """By the relaxed codes; in ``ranking``, blended with popularity and the sources' counts."""
        s, votes = self.settings, np.zeros(found.shape, np.float32)
        if (self.sources[0], CHOICES) in self.model.entities:
            choices = targets.by_place[np.hstack(self._take(CHOICES, queries))]
            votes = from_half(np.hstack(self._take(VOTES, queries)))
            found, votes = pool(found, choices, votes, targets.eligible, excluded)
        listed = np.maximum(found, 0)
        table, places = self.model.entities[self.names[-1], FACTORS].gather(listed)
        agreement = products(to_half(self.vectors(queries)), table, places)
        if s.objective == "paper":
            return best(found, (1 + agreement) / 2, k)
        votes += np.float32(targets.trust * logit_scale(s)) * agreement + targets.prior[listed]
        return best(found, votes, k)

    def vectors(self, queries: Array) -> Array:
        """(q, bits): the sum of each query's relaxed codes, scaled so that full agreement is 1."""
        s, rows = self.settings, self._relaxed(queries)
        codes = eased(s, rows[:, :, : s.bits])
        total = codes.sum(axis=0)
        if s.mu:
            total += np.float32(s.mu) * eased(s, self._operated(codes, rows)).sum(axis=0)
        return np.asarray(total / np.float32(s.bits * len(rows) * (1 + s.mu)))

    def _take(self, name: str, queries: Array) -> list[Array]:
        pairs = zip(self.sources, queries, strict=True)
        return [self.model.entities[space, name].take(own) for space, own in pairs]

    def _relaxed(self, queries: Array) -> Array:
        rows = widened(np.stack(self._take(RELAXED, queries)))
        rows[~self.known(queries)] = 0
        return rows

    def _operated(self, codes: Array, rows: Array) -> Array:
        operators = rows[:, :, self.settings.bits : -SUMS]
        return operated(codes, operators, self.model.shared.get(DICTIONARY))
