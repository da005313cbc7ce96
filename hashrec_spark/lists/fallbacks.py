"""Moved to ``core.popular``."""

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.kernels.ranking import first_allowed


def most_popular(order: Array, excluded: Csr, k: int) -> Array:
    return first_allowed(order, excluded, k)
