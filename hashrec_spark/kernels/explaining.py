"""Trace a sum over table rows back to its largest term."""

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.kernels.jit import jit


@jit
def strongest(own: Csr, table: Csr, lists: Array) -> Array:
    """For each item of (n, k) ``lists``, the own item whose row gives it most, or -1."""
    found, most = np.full(lists.shape, -1, np.int32), np.zeros(lists.shape, np.float32)
    places = np.full(len(table.indptr), -1, np.int32)
    for user in range(len(lists)):
        for place, item in enumerate(lists[user]):
            places[item] = place
        for entry in range(own.indptr[user], own.indptr[user + 1] * (lists[user].max() >= 0)):
            row = own.columns[entry]
            for at in range(table.indptr[row], table.indptr[row + 1]):
                place, term = places[table.columns[at]], own.values[entry] * table.values[at]
                if place >= 0 and term > most[user, place]:
                    found[user, place], most[user, place] = row, term
        for item in lists[user]:
            places[item] = -1
    return found
