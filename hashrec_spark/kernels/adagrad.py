"""The step that both tensor objectives take.

A table has a float32 row for each entity: its relaxed code, its operator (a target has none), and
the sum of the mean squared gradients so far of each of the two, which sets the size of its steps.
"""

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.kernels.jit import jit

CODE_SUM, OPERATOR_SUM = -2, -1
SUMS = 2
Column = int | np.int64
"""Kernels pass a constant as ``np.int64``, or numba would compile again for each value."""


@jit
def descend(row: Array, first: Column, sum_at: Column, gradient: Array, rate: float) -> None:
    """Move the numbers of ``row`` that start at ``first`` against their gradient."""
    squares = np.float32(0)
    for i in range(len(gradient)):
        squares += gradient[i] * gradient[i]
    if squares == 0:
        return
    row[sum_at] += squares / np.float32(len(gradient))
    step = np.float32(rate) / np.sqrt(row[sum_at] + np.float32(1e-30))
    moved = row[first:]
    for i in range(len(gradient)):
        moved[i] -= step * gradient[i]
