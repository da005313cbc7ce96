"""The candidates of tensor queries: the nearest codes, and what their sources often chose."""

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.kernels.jit import jit


@jit
def pool(
    near: Array, choices: Array, votes: Array, eligible: Array, excluded: Csr
) -> tuple[Array, Array]:
    """Each query's distinct candidates, ending in -1, and the sum of the votes for each.

    ``near`` (q, n) is already filtered and may end in -1. Of ``choices`` (q, m), those count that
    are not -1, have votes, are ``eligible`` and are not in the query's row of ``excluded``.
    """
    found = np.full((len(near), near.shape[1] + choices.shape[1]), -1, np.int32)
    totals = np.zeros(found.shape, np.float32)
    absent, barred = -1, -2
    places = np.full(len(eligible), absent, np.int32)
    for q in range(len(near)):
        own = excluded.columns[excluded.indptr[q] : excluded.indptr[q + 1]]
        for target in own:
            places[target] = barred
        count = 0
        for target in near[q]:
            if target >= 0:
                found[q, count], places[target] = target, count
                count += 1
        for j in range(choices.shape[1]):
            target = choices[q, j]
            if target < 0 or votes[q, j] == 0 or not eligible[target] or places[target] == barred:
                continue
            if places[target] == absent:
                found[q, count], places[target] = target, count
                count += 1
            totals[q, places[target]] += votes[q, j]
        for target in own:
            places[target] = absent
        for target in found[q, :count]:
            places[target] = absent
    return found, totals
