"""Tell whether an entity's interactions have changed, without keeping them."""

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.kernels.bits import mix
from hashrec_spark.kernels.jit import jit


@jit
def digest(entries: Csr, hashes: Array) -> Array:
    """A uint64 for each row, from its values and its columns' id hashes. An empty row gives 0."""
    digests = np.zeros(len(entries.indptr) - 1, np.uint64)
    values = entries.values.view(np.uint32)
    for row in range(len(digests)):
        for entry in range(entries.indptr[row], entries.indptr[row + 1]):
            digests[row] += mix(hashes[entries.columns[entry]] + np.uint64(values[entry]))
    return digests


@jit
def row_digests(hashes: Array, values: Array) -> Array:
    """A uint64 for each row of a tensor, from its ids' (n, order) hashes and its value's bits."""
    digests = np.empty(len(values), np.uint64)
    for row in range(len(values)):
        state = np.uint64(values[row])
        for column in range(hashes.shape[1]):
            state = mix(state + hashes[row, column])
        digests[row] = state
    return digests
