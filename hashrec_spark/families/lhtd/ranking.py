"""What LHTD plugs into the ranker: a scan by equation 3, then the re-rank."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr, from_half, to_half
from hashrec_spark.core.candidates import Candidates, Origin, Reasons
from hashrec_spark.core.nearest import LOG_ODDS_OF_BITS, scattered
from hashrec_spark.engine.packing import Block
from hashrec_spark.families.base import CODES, LIKES, Parameters
from hashrec_spark.families.data import Data
from hashrec_spark.families.dtmf.sides import FACTORS
from hashrec_spark.families.lhtd.counts import CHOICES, PLACE, VOTES
from hashrec_spark.families.lhtd.objectives import logit_scale
from hashrec_spark.families.lhtd.queries import Combinations
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.families.plug import Plug, alike
from hashrec_spark.kernels import topk
from hashrec_spark.kernels.ranking import products
from hashrec_spark.kernels.tensor_rerank import pool
from hashrec_spark.kernels.topk import Catalogue, nearest
from hashrec_spark.layout import Layout
from hashrec_spark.lists.settings import RecommendSettings

_EVEN_AT = 25  # likes a target, on average, at which codes and popularity have equal say


def items(
    data: Data, model: Parameters, trained: LHTDSettings, settings: RecommendSettings
) -> Plug:
    return _Plug(model, trained, data.layout.keys, settings.rerank)


def similar_items(
    data: Data, model: Parameters, trained: LHTDSettings, settings: RecommendSettings
) -> Plug:
    return alike(model, data.layout.keys[-1], trained.bits, settings.rerank)


def predict(
    layout: Layout, model: Parameters, trained: LHTDSettings, rerank: bool, keys: Array
) -> Array:
    """From 0 to 1: the agreement of the relaxed codes or, without ``rerank``, of the codes."""
    queries, target = Combinations(model, trained, layout.keys[:-1], keys[:-1]), layout.keys[-1]
    if not rerank:
        return queries.agreement(model.entities[target, CODES].take(keys[-1])[:, None])[:, 0]
    factors = from_half(model.entities[target, FACTORS].take(keys[-1]))
    return np.asarray((1 + np.einsum("qf,qf->q", queries.vectors, factors)) / 2)


@dataclass(frozen=True)
class _Plug:
    model: Parameters
    settings: LHTDSettings
    names: tuple[str, ...]
    rerank: bool

    @property
    def numbers_a_query(self) -> int:
        arrays = (a for (space, _), a in self.model.entities.items() if space != self.names[-1])
        return sum(int(np.prod(rows.blank.shape[1:])) for rows in arrays)

    def scorer(self) -> _Scorer:
        return _Scorer(self)

    def queries(self, block: Block, keys: Array) -> Combinations:
        return Combinations(self.model, self.settings, self.names[:-1], keys)


class _Eligible(NamedTuple):
    scanned: Catalogue
    mask: Array


class _Scorer:
    """In ``ranking``, the re-rank adds the relaxed codes, popularity and the sources' counts."""

    def __init__(self, plug: _Plug) -> None:
        self.settings, self.rerank = plug.settings, plug.rerank
        arrays, target = plug.model.entities, plug.names[-1]
        self.likes, self.codes, places = (arrays[target, n].whole() for n in (LIKES, CODES, PLACE))
        self.factors, self.counted = arrays[target, FACTORS], (plug.names[0], CHOICES) in arrays
        self.blended = self.rerank and self.settings.objective == "ranking"
        self.log_odds = 1.0 if self.blended else LOG_ODDS_OF_BITS
        learned = np.flatnonzero(self.likes)
        self.by_place = np.full(places.max() + 1, -1, np.int32)
        """The index of the target that ``CHOICES`` calls by each number, or -1."""
        self.by_place[places[learned]] = learned
        self.code_weight = float(1 / (1 + _EVEN_AT / self.likes[learned].mean()))
        """From 0 to 1. Popularity has the rest."""
        self.prior = ((1 - self.code_weight) / 2 * np.log1p(self.likes)).astype(np.float32)

    def catalogue(self, order: Array, build: topk.Builder = topk.catalogue) -> _Eligible:
        order, mask = order[self.likes[order] > 0], np.zeros(len(self.likes), np.bool_)
        mask[order] = True
        return _Eligible(build(self.codes, self.settings.bits, order), mask)

    def candidates(
        self,
        catalogue: _Eligible,
        queries: Combinations,
        excluded: Csr,
        depth: int,
        also: Array | None = None,
    ) -> Candidates:
        rows = np.flatnonzero(queries.known.any(axis=0))
        if not len(rows):
            return Candidates(*(np.empty((len(queries), 0), t) for t in ("i4", "f4", "u1")))
        if len(rows) < len(queries):
            own = queries.take(rows), excluded.take(rows), depth
            found = self.candidates(catalogue, *own, None if also is None else also[rows])
            return scattered(len(queries), (rows, found))
        codes, weights = queries.codes
        items, _ = nearest(catalogue.scanned, codes, depth, excluded, weights)
        if also is not None:
            items = np.hstack((items, also))
        if self.blended:
            items, votes = self._with_choices(catalogue, queries, excluded, items)
            scores = votes + (self._code_term(queries, items) + self.prior[items])
        elif self.rerank:
            scores = (1 + self._agreement(queries, items)) / 2
        else:
            scores = queries.agreement(self.codes[items]).astype(np.float32)
        origins = np.where(queries.known.all(axis=0), Origin.model, Origin.partial).astype(np.uint8)
        return Candidates(items, scores, np.repeat(origins[:, None], items.shape[1], axis=1))

    def explain(
        self, catalogue: _Eligible, queries: Combinations, excluded: Csr, depth: int, lists: Array
    ) -> Reasons:
        reasons = Reasons.only("codes", lists)
        if not self.blended:
            return reasons
        # Votes come back in the order of the listed items, with the gaps closed.
        places = np.maximum(np.cumsum(lists >= 0, axis=1) - 1, 0)
        votes = self._with_choices(catalogue, queries, excluded, lists)[1]
        counts = np.take_along_axis(votes, places, 1)
        terms = self._code_term(queries, lists), self.prior[lists], counts
        return Reasons(("codes", "popular", "counts"), np.argmax(terms, axis=0), reasons.because)

    def _with_choices(
        self, catalogue: _Eligible, queries: Combinations, excluded: Csr, items: Array
    ) -> tuple[Array, Array]:
        if not self.counted:
            return items, np.zeros(items.shape, np.float32)
        choices = self.by_place[np.hstack(queries.stored(CHOICES))]
        votes = from_half(np.hstack(queries.stored(VOTES)))
        return pool(items, choices, votes, catalogue.mask, excluded)

    def _code_term(self, queries: Combinations, items: Array) -> Array:
        weight = np.float32(self.code_weight * logit_scale(self.settings))
        return np.asarray(weight * self._agreement(queries, items))

    def _agreement(self, queries: Combinations, items: Array) -> Array:
        return products(to_half(queries.vectors), *self.factors.gather(np.maximum(items, 0)))
