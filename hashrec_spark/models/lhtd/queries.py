"""A query's codes: those of its sources, and the auxiliary codes of equation 2."""

from __future__ import annotations

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.models.lhtd.objectives import SHARPEST


def soft(values: Array) -> Array:
    """A relaxed code as the last round of ``ranking`` saw it."""
    sharpened = np.float32(SHARPEST) * values
    codes: Array = sharpened / np.sqrt(1 + sharpened * sharpened)
    return codes


def operated(codes: Array, operators: Array, dictionary: Array | None) -> Array:
    """Each source's code under the sum of the other sources' operators, before the sign.

    ``codes`` and the result are (sources, q, bits). ``operators`` is (sources, q, atoms) with a
    dictionary, and otherwise (sources, q, bits * bits). Both are zero for an unknown source.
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
            seen = np.einsum("qb,ab->qa", codes[k], v)
            results[k] = np.einsum("qa,ab->qb", seen * others, u)
    return results
