"""A user's factors and code, from their likes and an item side that stays as it is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr, from_half, to_half
from hashrec_spark.kernels.bits import pack
from hashrec_spark.kernels.embedding import Embedding
from hashrec_spark.kernels.least_squares import solve
from hashrec_spark.kernels.ranking import products
from hashrec_spark.kernels.sharpening import NEARBY, sharpen
from hashrec_spark.kernels.terms import Term, term
from hashrec_spark.kernels.topk import Catalogue, nearest

_STEPS = 10
_HEAT, _ANCHOR, _SWEEPS, _RANKS, _LENGTH_ANCHOR = 7.0, 0.02, 2, 4.0, 1.5


class Solver(NamedTuple):
    """The loss of a user's factors, as ``kernels.terms`` has it."""

    gram: Array
    linear: Array
    coefficients: Array
    ridges: Array
    """For a user, and for each of their likes."""

    def factors(self, likes: Csr, items: Array, others: Sequence[Term] = ()) -> Array:
        """bfloat16, like the ``items``. ``others`` are the terms of further relations."""
        rows = np.zeros((len(likes.indptr) - 1, items.shape[1]), np.float32)
        ridges = self.ridges[0] + self.ridges[1] * likes.lengths
        terms = [term(likes, items, self.coefficients), *others]
        solve(terms, self.gram, self.linear, ridges, rows, _STEPS)
        return to_half(rows)


def user_codes(
    embedding: Embedding,
    factors: Array,
    seen: Csr,
    items: tuple[Array, Array],
    catalogue: Catalogue,
) -> Array:
    """The signs of the embedded factors, sharpened. ``items`` are their codes and factors."""
    anchors = embedding(from_half(factors), is_query=True)
    anchors[:, embedding.rotation.shape[1] :] = _LENGTH_ANCHOR
    codes = pack(anchors)
    nearby = nearest(catalogue, codes, NEARBY, seen)[0]
    scores = np.where(nearby < 0, -np.inf, products(factors, items[1], np.maximum(nearby, 0)))
    nearby = np.take_along_axis(nearby, np.argsort(-scores, axis=1, kind="stable"), 1)
    shares = (nearby >= 0) * np.exp(-np.arange(NEARBY, dtype=np.float32) / np.float32(_RANKS))
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1)
    sharpen(codes, anchors * np.float32(_ANCHOR), nearby, shares, items[0], _HEAT, _SWEEPS)
    return codes
